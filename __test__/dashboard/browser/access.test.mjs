import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  assertAccessible,
  button,
  inChromium,
  link,
  openDashboard,
  sees,
  seesBadge,
  signIn,
  TOKEN,
} from '../../support/browser.mjs';
import { deferred } from '../../support/signals.mjs';

const admin = { authTokens: [TOKEN] };

inChromium('dashboard: access and connection', () => {
  test('refuses a wrong token, keeps a shared link through sign-in, and signs out', async (t) => {
    const { page, queue, go } = await openDashboard(t, { admin });
    await queue.add('shared', {}, { jobId: 'one' });

    for (const wrong of ['wrong', 'пароль']) {
      await go('queues/work/jobs/one');
      await page.reload();
      await signIn(page, wrong);
      await sees(page, 'The server does not accept this token.');
    }
    await assertAccessible(page);
    await signIn(page);
    await seesBadge(page, 'shared');
    await page.reload();
    await seesBadge(page, 'shared');

    await button(page, 'Sign out').click();
    await page.reload();
    await sees(page, 'Sign in to Conveyor');
  });

  for (const [remember, greeting] of [
    [false, 'Sign in to Conveyor'],
    [true, 'Overview'],
  ]) {
    test(`a new tab shows "${greeting}" when "stay signed in" is ${remember}`, async (t) => {
      const { page, base, go } = await openDashboard(t, { admin });
      await go();
      await page.getByLabel('Stay signed in').setChecked(remember);
      await signIn(page);
      await sees(page, 'Overview');

      const tab = await page.context().newPage();
      await tab.goto(base);
      await sees(tab, greeting);
    });
  }

  test('asks again when its token stops working', async (t) => {
    const { page, go } = await openDashboard(t, { admin });
    await go();
    await signIn(page);
    await sees(page, 'Overview');
    await page.route('**/v1/**', (route) => route.continue({ headers: { authorization: 'Bearer revoked' } }));
    await sees(page, 'Your token is no longer accepted.');
  });

  test('signing out in one tab signs out the others, also one that was elsewhere', async (t) => {
    const { page, base, go } = await openDashboard(t, { admin });
    const [open, away] = [await page.context().newPage(), await page.context().newPage()];
    await Promise.all([go(), open.goto(base), away.goto(base)]);
    for (const tab of [page, open, away]) {
      await signIn(tab);
      await sees(tab, 'Overview');
    }
    await away.goto(`${base}healthz`);

    await button(page, 'Sign out').click();
    await sees(open, 'Sign in to Conveyor');
    await away.goBack();
    await sees(away, 'Sign in to Conveyor');
  });

  test('offers no changes on a read-only server', async (t) => {
    const { page, queue, go } = await openDashboard(t, { admin: { readOnly: true } });
    await queue.cron('0 0 1 1 *', 'new-year', {});
    await queue.add('grouped', {}, { group: { id: 'acme' } });
    await queue.pause({ jobName: 'grouped' });
    await queue.configureGroup('acme', { limiter: { max: 600, duration: '1m' } });

    for (const [route, text, buttons] of [
      ['', 'work', []],
      ['queues/work', 'new-year', ['Filter']],
      ['queues/work?tab=groups', '600 per 1m', []],
      ['queues/work?tab=schedules', '0 0 1 1 *', []],
      ['queues/work?tab=settings', 'The jobs named grouped', []],
    ]) {
      await go(route);
      await sees(page, text);
      await page.locator('.loading').first().waitFor({ state: 'detached' });
      assert.deepEqual(
        await page.locator('main button, main [type=checkbox]').allTextContents(),
        buttons,
        route,
      );
    }
    await sees(page, 'Read-only');
  });

  test('says when it is disconnected, keeps what it showed, and recovers', async (t) => {
    const { page, queue, proxy, go } = await openDashboard(t, { admin, prefix: '/ops' });
    await queue.add('before', {});
    await go('queues/work');
    await signIn(page);
    await link(page, 'before').waitFor();

    proxy.cut();
    await sees(page, 'Disconnected.');
    await link(page, 'before').waitFor();

    proxy.mend();
    await queue.add('after', {});
    await sees(page, 'Live');
    await link(page, 'after').waitFor();
  });

  test('says when the server cannot read its store', async (t) => {
    const { page, go } = await openDashboard(t);
    const json = { code: 'unavailable', message: 'The database is starting up' };
    await page.route('**/v1/overview*', (route) => route.fulfill({ status: 503, json }));
    await go();
    await sees(page, 'No store');
    await button(page, 'Try now').click();
    await page.unrouteAll();
    await sees(page, 'Live');
  });

  test('does not call a frozen server live', async (t) => {
    const { page, proxy, go } = await openDashboard(t, { admin, prefix: '/ops' });
    await page.clock.install();
    await go();
    await signIn(page);
    await sees(page, 'No queues yet');

    proxy.freeze();
    await page.waitForRequest('**/v1/info');
    await page.clock.runFor(5000);
    await sees(page, 'Offline');
    await page.getByRole('alert').getByText('has not answered for 5 seconds').waitFor();
    await assertAccessible(page);

    proxy.mend();
    await sees(page, 'Live');
  });

  test('says that a request hangs, and sends no second one meanwhile', async (t) => {
    const { page, go } = await openDashboard(t);
    const [asked, answer] = [deferred(), deferred()];
    let polls = 0;
    await page.route('**/v1/overview*', async (route) => {
      polls++;
      asked.resolve();
      await answer.promise;
      await route.continue();
    });
    await page.clock.install();
    await go();
    await asked.promise;

    await page.clock.runFor(6000);
    await sees(page, 'The server is slow.');
    assert.equal(polls, 1);
    answer.resolve();
    await sees(page, 'No queues yet');
    await sees(page, 'Live');
  });
});
