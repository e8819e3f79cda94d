import assert from 'node:assert/strict';
import { test } from 'node:test';
import { MARK, markedStore, serveWithTokens } from '../../http/security.mjs';
import { button, inChromium, link, visit } from '../../support/browser.mjs';

async function signedInAs(t, token) {
  const { store } = await markedStore(t);
  const { url, call } = await serveWithTokens(t, store);
  const { page, check } = await visit(t, url);
  const refused = [];
  page.on('response', (response) => response.status() === 403 && refused.push(response.url()));
  await page.goto(url);
  await page.locator('input[type=password]').fill(token);
  await button(page, 'Sign in').click();
  const go = (route) => page.goto(`${new URL(url)}#/${route}`);
  return { page, go, call, refused, check };
}

inChromium('the dashboard and permissions', () => {
  test('a reader of one queue sees its states, no content and no control', async (t) => {
    const { page, go, refused, check } = await signedInAs(t, 'read-mine');
    await link(page, 'mine').first().waitFor();
    assert.equal(await link(page, 'theirs').count(), 0);
    for (const [route, text] of [
      ['queues/mine', 'rich'],
      ['queues/mine?tab=schedules', 'yearly'],
      ['queues/mine?tab=settings', 'Default retention'],
      ['queues/mine/jobs/done', 'You may not see'],
      ['queues/mine/jobs/failed', 'The error is hidden'],
    ]) {
      await go(route);
      await page.locator('main').getByText(text).first().waitFor();
      assert.doesNotMatch(await page.content(), RegExp(MARK));
      const controls = page.getByRole('button', { name: /^(Pause|Retry|Remove|Add job|Clone|Edit|Run now)/ });
      assert.equal(await controls.count(), 0, route);
    }
    assert.deepEqual(refused, []);
    check();
  });

  test('a token that cannot read is told so', async (t) => {
    const { page } = await signedInAs(t, 'add');
    await page.getByText('lacks the permission “read”').waitFor();
    await button(page, 'Sign out').click();
    await button(page, 'Sign in').waitFor();
  });

  test('the audit log shows who has done what', async (t) => {
    const { page, go, call, check } = await signedInAs(t, 'all');
    await call('change', 'POST /v1/queues/mine/bulk/retry?state=failed');
    await go('queues/mine');
    await button(page, 'Pause').click();
    await button(page, 'Resume').waitFor();
    await link(page, 'Audit').click();
    const rows = page.getByRole('table', { name: 'Changes' }).locator('tbody tr');
    await rows.nth(1).waitFor();
    const [newest, oldest] = await rows.allInnerTexts();
    assert.match(newest, /Pause queue\s+all\s+mine/);
    assert.match(oldest, /Retry jobs\s+change\s+mine\s+1 job · states: failed/);
    check();
  });
});
