import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertAccessible, button, inChromium, link, openDashboard, sees } from '../../support/browser.mjs';
import { dialog, fillIn, reads, runAll, search } from './actions.mjs';
import { testOnStores } from './stores.mjs';

const names = async (page) => (await page.locator('.job-list a.name').allTextContents()).sort();
const matched = (page, name) =>
  page
    .getByRole('row')
    .filter({ has: link(page, name) })
    .locator('.matched');
const refuse = (job) => Promise.reject(new Error(job.name === 'other-error' ? 'status=503' : 'down'));

const ORDERS = [
  { name: 'wanted', data: { customer: 4711 }, opts: { jobId: 'a' } },
  { name: 'other-order', data: { customer: 1, order: 94711 }, opts: { jobId: 'b' } },
  { name: 'other-id', data: { customer: 2 }, opts: { jobId: 'c4711c' } },
  { name: 'other-error', data: { customer: 3 }, opts: { jobId: 'd' } },
];

inChromium('dashboard: searching jobs', () => {
  testOnStores('shows what matched, and leads from a text to one customer', async (t, openDashboard) => {
    const dashboard = await openDashboard(t);
    const { page, queue, go } = dashboard;
    await runAll(dashboard, ORDERS, refuse);
    await go('queues/work?tab=failed');
    await search(page, '4711');
    await sees(matched(page, 'wanted'), 'customer: 4711');
    await sees(matched(page, 'other-order'), 'order: 94711');
    await sees(matched(page, 'other-id'), 'job id: c4711c');

    await button(page, 'Retry all').click();
    await sees(dialog(page), '1 job as the whole of customer');
    await sees(dialog(page), '1 job as a part of order, such as 94711');
    await button(page, 'Retry 3 jobs').click();
    await dialog(page).locator('input:invalid:focus').waitFor();
    await button(page, 'Go back').click();

    await link(page, 'customer = 4711').click();
    await sees(page, '1 job matches');
    await button(page, 'Retry all').click();
    await button(page, 'Retry 1 job').click();
    await sees(page, 'Retried 1 job.');
    assert.deepEqual(
      (await queue.getJobs('waiting')).map(({ name }) => name),
      ['wanted'],
    );
    await link(page, 'Audit').click();
    await reads(page.getByRole('row').filter({ hasText: 'Retry jobs' }), /^1 job · .*data: \(hidden\)/);
  });

  testOnStores('finds a field as a job’s page prints it, or as it is typed', async (t, openDashboard) => {
    const { page, queue, base, go } = await openDashboard(t);
    await queue.addBulk([
      ...ORDERS,
      { name: 'nested', data: { buyer: { id: 7 }, zip: '10115' }, opts: { meta: { tenant: 'acme' } } },
      { name: 'near', data: { buyer: { id: 70 } }, opts: { meta: { tenant: 'acme-eu' } } },
    ]);
    for (const last of [2, 3]) {
      const body = `{"name": "big-${last}", "data": {"account": 900719925474099${last}}}`;
      await fetch(`${base}v1/queues/work/jobs`, { method: 'POST', body });
    }
    await go('queues/work');
    for (const [text, tag, name] of [
      ['"customer": 4711,', 'customer = 4711', 'wanted'],
      ['"id": 7', 'buyer.id = 7', 'nested'],
      ['zip=10115', 'zip = "10115"', 'nested'],
      ['meta.tenant=acme', 'meta.tenant = "acme"', 'nested'],
      ['"tenant": "acme"', 'meta.tenant = "acme"', 'nested'],
      ['account: 9007199254740993', 'account = 9007199254740993', 'big-3'],
    ]) {
      await search(page, text);
      await link(page, tag).waitFor();
      await sees(page, '1 job matches');
      assert.deepEqual(await names(page), [name]);
      await link(page, tag).click();
      await link(page, 'near').waitFor();
    }
  });

  test('takes an error for text, and lets the user choose among fields of one name', async (t) => {
    const dashboard = await openDashboard(t);
    const { page, queue, go } = dashboard;
    await runAll(dashboard, ORDERS, refuse);
    await queue.add('both', { buyer: { id: 7 }, seller: { id: 7 } });
    await go('queues/work');
    await search(page, 'status=503');
    await sees(matched(page, 'other-error'), 'job error: status=503');
    await button(page, 'Retry all failed').click();
    await sees(dialog(page), '1 job in the error');
    await button(page, 'Retry 1 job').click();
    await sees(page, 'Retried 1 job.');

    await search(page, '"id": 7');
    await link(page, 'buyer.id = 7').waitFor();
    await assertAccessible(page);
    await link(page, 'seller.id = 7').click();
    await sees(page, '1 job matches');
    assert.deepEqual(await names(page), ['both']);
  });

  test('changes the jobs that merely contain a text only once the user has said so', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.addBulk(ORDERS);
    await go('queues/work?text=4711');
    await button(page, 'Remove all').click();
    await page.getByLabel('I mean every job that has this text anywhere').check();
    await assertAccessible(page);
    await button(page, 'Remove 3 jobs').click();
    await sees(page, 'Removed 3 jobs.');
    assert.equal(await queue.count('waiting'), 1);
  });

  test('offers no bulk action while the field shows a search that is not applied', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.addBulk(ORDERS);
    await go('queues/work');
    await button(page, 'Remove all').waitFor();
    await page.getByLabel('Search id, data, error').fill('94711');
    await link(page, 'Waiting 4').click();
    await sees(page, 'The list does not follow this search yet');
    assert.equal(await page.getByRole('button', { name: / all$/ }).count(), 0);

    await button(page, 'Search').click();
    await button(page, 'Remove all').click();
    await sees(dialog(page), 'Remove 1 job?');
  });

  test('reads the times that people type, and refuses the others in the form', async (t) => {
    const { page, queue, go } = await openDashboard(t, { browser: { timezoneId: 'Asia/Tokyo' } });
    await page.clock.setFixedTime(new Date('2020-03-10T12:00:00+09:00'));
    await queue.add('mail', {});
    await go('queues/work');
    await button(page, 'Filter').click();
    for (const [Since, Until, problem] of [
      ['2026-02-31', '', 'Since: “2026-02-31” will not do. There is no such day.'],
      ['8', '', 'Since: “8” will not do.'],
      ['25:00', '', 'Since: “25:00” will not do.'],
      ['2020-03-02', '2020-03-01', 'It must be later than Since'],
    ]) {
      await fillIn(page, { Since, Until }, 'Apply');
      await reads(dialog(page), problem);
    }
    await button(page, 'Go back').click();
    for (const [Since, tag] of [
      ['8h ago', 'Since 8h ago'],
      ['07:00', 'Since 2020-03-10 07:00'],
      ['23:30', 'Since 2020-03-09 23:30'],
    ]) {
      await button(page, 'Filter').click();
      await fillIn(page, { Name: 'mail ', Since }, 'Apply');
      await link(page, tag).waitFor();
      await sees(page, '1 job matches');
    }
  });
});
