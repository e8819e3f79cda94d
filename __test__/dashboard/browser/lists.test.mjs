import assert from 'node:assert/strict';
import { test } from 'node:test';
import { TestClock } from '@conveyor/core';
import {
  assertAccessible,
  button,
  inChromium,
  link,
  manyJobs,
  openDashboard,
  refresh,
  sees,
  seesBadge,
} from '../../support/browser.mjs';
import { dialog, search } from './actions.mjs';
import { testOnStores } from './stores.mjs';

const names = (page) => page.locator('.job-list a.name').allTextContents();
const box = (page, name) => page.getByRole('checkbox', { name: `Select ${name} ` });

/** Fails every waiting job. */
async function failAll({ work }, clock) {
  const worker = work(() => Promise.reject(new Error('down')), { concurrency: 50 });
  await clock.settle();
  await worker.close();
}

inChromium('dashboard: lists of jobs', () => {
  testOnStores(
    'pages through jobs, and keeps the page, the scroll and the focus on Back',
    async (t, openDashboard) => {
      const { page, queue, go } = await openDashboard(t);
      await queue.addBulk(manyJobs(80));
      await go('queues/work?tab=waiting');
      for (const first of ['job-25', 'job-50']) {
        await link(page, 'Next').click();
        await link(page, first).waitFor();
      }

      await link(page, 'job-70').scrollIntoViewIfNeeded();
      const top = await page.evaluate(() => scrollY);
      assert.ok(top > 0);
      await link(page, 'job-70').press('Enter');
      await seesBadge(page, 'job-70');
      await page.goBack();
      await page.waitForFunction((top) => scrollY === top && document.activeElement.text === 'job-70', top);

      await link(page, 'Previous').click();
      await link(page, 'job-25').waitFor();
      await page.reload();
      await link(page, 'job-25').waitFor();
      await link(page, 'First').click();
      await link(page, 'job-0').waitFor();
    },
  );

  test('searches past the end of a bounded step, for text as it is, and by a short id', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.addBulk(manyJobs(10_100, () => ({ data: '100 and more' })));
    const { id } = await queue.add('<i>needle</i>', { note: '100%_SURE' });
    await go('queues/work');

    await search(page, '100%_sure');
    await sees(page, '1 job matches');
    assert.deepEqual(await names(page), ['<i>needle</i>']);
    await button(page, 'Search again').waitFor();

    await search(page, 'and more');
    await sees(page, '10,100 jobs match');
    await search(page, `…${id.slice(-12)}`);
    await sees(page, '1 job matches');

    await link(page, 'Failed').click();
    await link(page, 'Look in all states').click();
    await link(page, '<i>needle</i>').waitFor();
  });

  test("filters by name, group and the reader's local time, all in the address", async (t) => {
    const clock = new TestClock(new Date('2030-01-01T00:00:00Z'));
    const { page, queue, go } = await openDashboard(t, { clock, browser: { timezoneId: 'Asia/Tokyo' } });
    const add = (jobId, name, id) => queue.add(name, {}, { jobId, group: { id } });
    await add('early', 'mail', 'acme');
    await clock.advance('2h');
    await Promise.all([add('match', 'mail', 'acme'), add('fax', 'fax', 'acme'), add('zeta', 'mail', 'zeta')]);
    async function filter(fields) {
      await button(page, 'Filter').click();
      for (const [label, text] of Object.entries(fields)) await dialog(page).getByLabel(label).fill(text);
      await button(page, 'Apply').click();
    }

    await go('queues/work');
    await filter({ Name: 'mail', Group: 'acme', Since: '2030-01-01 10:00' });
    await sees(page, '1 job matches');
    assert.match(page.url(), /since=2030-01-01T01%3A00/);
    await page.reload();
    await link(page, 'match').waitFor();
    await assertAccessible(page);

    await link(page, 'Since 2030-01-01 10:00').click();
    await sees(page, '2 jobs match');
    await filter({ Until: '1h' });
    await sees(page, '1 job matches');
    await link(page, 'early').waitFor();
    await filter({ Until: 'teatime' });
    await dialog(page).getByText('Until: “teatime” will not do.').waitFor();
  });

  test('a bulk action says how many it will touch, and spares the rest and what comes meanwhile', async (t) => {
    const clock = new TestClock();
    const dashboard = await openDashboard(t, { clock });
    const { page, queue, go } = dashboard;
    const [stopped] = await queue.addBulk(manyJobs(61, (index) => ({ data: index % 2 ? 'zeta' : 'acme' })));
    await stopped.cancel();
    await failAll(dashboard, clock);

    await go('queues/work?text=acme');
    await button(page, 'Retry all failed').click();
    await sees(dialog(page), 'Retry 30 jobs?');
    await sees(dialog(page), 'Text: acme');
    await assertAccessible(page);
    await clock.advance('1s');
    const late = await queue.add('late', 'acme');
    await failAll(dashboard, clock);
    await button(page, 'Retry 30 jobs').click();
    await sees(page, 'Retried 30 jobs.');
    assert.equal(await late.isFailed(), true);
    const { jobs: retried } = await queue.findJobs({ states: ['waiting'] });
    assert.deepEqual(
      retried.map((job) => job.data),
      Array(30).fill('acme'),
    );

    await button(page, 'Cancel all').click();
    await button(page, 'Cancel 30 jobs').waitFor();
    await retried[0].remove();
    await button(page, 'Cancel 30 jobs').click();
    await page.getByText('Cancelled 29 of 30 jobs.').waitFor();

    await link(page, 'Cancelled').click();
    await sees(page, 'Newest first');
    await button(page, 'Remove all').click();
    await button(page, 'Remove 30 jobs').click();
    await sees(page, 'No job matches');
    assert.deepEqual([await queue.count('cancelled'), await queue.count('failed')], [0, 31]);
  });

  test('the question of a bulk action closes with its page, and nothing is done', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.addBulk(manyJobs(2));
    await go();
    await link(page, 'work').click();
    await button(page, 'Remove all').click();
    await sees(dialog(page), 'Remove 2 jobs?');
    await page.goBack();
    await dialog(page).waitFor({ state: 'detached' });
    assert.equal(await queue.count('waiting'), 2);
  });

  test('acts on a selection, and leaves alone a job that has moved on since it was shown', async (t) => {
    const clock = new TestClock();
    const dashboard = await openDashboard(t, { clock });
    const { page, queue, work, go } = dashboard;
    const jobs = await queue.addBulk(manyJobs(4));
    await failAll(dashboard, clock);
    await go('queues/work?tab=failed');
    await box(page, 'job-0').check();
    await box(page, 'job-2').click({ modifiers: ['Shift'] });

    await jobs[1].retry();
    const worker = work(() => 'mended');
    await clock.settle();
    await worker.close();
    await refresh(page);
    await link(page, 'Completed 1').waitFor();
    await button(page, 'Retry 3').click();
    await sees(page, 'Retried 2 of 3 jobs. 1 had moved on from the state shown, and was left alone.');
    assert.equal(await jobs[1].isCompleted(), true);

    await queue.add('later', {}, { delay: '1h' });
    await link(page, 'All').click();
    await link(page, 'later').waitFor();
    for (const [press, accept, report] of [
      ['Promote 1', null, 'Promoted 1 job.'],
      ['Cancel 3', 'Cancel 3 jobs', 'Cancelled 3 jobs.'],
      ['Remove 5', 'Remove 5 jobs', 'Removed 5 jobs.'],
    ]) {
      await page.getByLabel('Select this page').check();
      await button(page, press).click();
      if (accept) await button(page, accept).click();
      await sees(page, report);
      await page.reload();
    }
    await sees(page, 'This queue has no jobs');
  });

  test('searches, selects and cancels with the keyboard alone', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.addBulk(manyJobs(3, (index) => ({ data: `order-${index}` })));
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await go('queues/work');
    await link(page, 'job-1').waitFor();

    await press('/', ...'order-1', 'Enter');
    await sees(page, '1 job matches');
    await press('Tab', 'Tab', 'Tab', 'Tab', 'Space');
    await button(page, 'Cancel 1').waitFor();
    await press('Shift+Tab', 'Shift+Tab', 'Shift+Tab', 'Enter');
    await dialog(page).waitFor();
    await press('Tab', 'Enter');
    await sees(page, 'Cancelled 1 job.');
    assert.equal(await queue.count('cancelled'), 1);
  });
});
