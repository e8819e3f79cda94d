import assert from 'node:assert/strict';
import { test } from 'node:test';
import { deferred } from '../support/signals.mjs';
import { button, inChromium, link, openDashboard, sees, seesBadge, signIn, TOKEN } from './browser.mjs';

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

  test('offers no changes on a read-only server', async (t) => {
    const { page, queue, go } = await openDashboard(t, { admin: { readOnly: true } });
    await queue.cron('0 0 1 1 *', 'new-year', {});
    const noButtons = async () => assert.deepEqual(await page.locator('main button').allTextContents(), []);

    await go('queues/work?tab=schedules');
    await sees(page, 'Read-only');
    await sees(page, '0 0 1 1 *');
    await noButtons();

    await go('queues/work?tab=delayed');
    await link(page, 'new-year').click();
    await seesBadge(page, 'Delayed');
    await noButtons();
  });

  test('works under a path prefix behind a proxy', async (t) => {
    const { page, queue, go } = await openDashboard(t, { admin, prefix: '/ops/queues' });
    await go('events');
    await signIn(page);
    await sees(page, 'Streaming');
    await queue.add('proxied', {}, { delay: '1h' });
    await link(page, 'proxied').click();
    await button(page, 'Promote').click();
    await seesBadge(page, 'Waiting');
  });

  test('says when it is disconnected, keeps what it showed, and recovers', async (t) => {
    const { page, queue, proxy, go } = await openDashboard(t, { admin, prefix: '/ops' });
    await go('events');
    await signIn(page);
    await sees(page, 'Streaming');
    await queue.add('before', {});
    await link(page, 'before').waitFor();

    proxy.cut();
    await sees(page, 'Disconnected.');
    await sees(page, 'Reconnecting…');
    await link(page, 'before').waitFor();

    proxy.mend();
    await page.getByRole('alert').waitFor({ state: 'detached' });
    await sees(page, 'Streaming');
    await queue.add('after', {});
    await link(page, 'after').waitFor();
  });

  test('sends no second poll while the first is unanswered', async (t) => {
    const { page, go } = await openDashboard(t);
    const [asked, answer] = [deferred(), deferred()];
    let polls = 0;
    await page.route('**/v1/queues', async (route) => {
      polls++;
      asked.resolve();
      await answer.promise;
      await route.continue();
    });
    await page.clock.install();
    await go();
    await asked.promise;

    // By the time of the slower poll's next request, any that piled up would have been sent.
    await page.clock.runFor(9000);
    await page.waitForResponse('**/v1/info');
    assert.equal(polls, 1);
    answer.resolve();
    await sees(page, 'No queues yet');
  });
});
