import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Queue } from '@conveyor/core';
import { collect } from '../support/signals.mjs';
import {
  button,
  inChromium,
  link,
  openDashboard,
  panel,
  pressAndConfirm,
  sees,
  seesBadge,
} from './browser.mjs';

const jobs = (count) => Array.from({ length: count }, (_, index) => ({ name: `job-${index}`, data: {} }));

inChromium('dashboard: queues', () => {
  test('goes from empty to live counts and throughput, with events off', async (t) => {
    const { page, store, queue, work, go } = await openDashboard(t, { events: false });
    await go();
    await sees(page, 'No queues yet');

    await queue.addBulk(jobs(1200));
    await new Queue('other', { store }).add('idle', {});
    const row = page.getByRole('row').filter({ hasText: 'work' });
    await sees(row.locator('[data-title=Waiting]'), '1,200');

    const moving = panel(page, 'Throughput')
      .getByText(/[1-9].* jobs\/s/)
      .waitFor();
    work(() => {});
    await moving;
    await sees(row.locator('[data-title=Completed]'), '1,200');
    await sees(panel(page, 'Failures'), '0 jobs/s');

    await page.getByLabel('Filter queues').fill('OTH');
    await row.waitFor({ state: 'detached' });
    await link(page, 'other').waitFor();
  });

  test('pages through jobs, with links that survive a reload', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.addBulk(jobs(60));
    await go('queues/work');

    for (const [turn, first] of [
      ['Next', 'job-25'],
      ['Next', 'job-50'],
      ['Previous', 'job-25'],
    ]) {
      await link(page, turn).click();
      await link(page, first).waitFor();
    }
    await page.reload();
    await link(page, 'job-25').waitFor();
    await link(page, 'First').click();
    await link(page, 'job-0').waitFor();
  });

  test('pauses and resumes a queue, and resumes a name', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.add('mail', {});
    await go('queues/work');

    await button(page, 'Pause').click();
    await seesBadge(page, 'Paused');
    assert.equal(await queue.isPaused(), true);

    await queue.pause({ jobName: 'mail' });
    await button(page, 'Resume').click();
    await seesBadge(page, '1 name paused');
    assert.equal(await queue.isPaused(), false);

    await button(page, 'Resume these').click();
    await sees(page, 'Resumed mail.');
    assert.equal(await queue.isPaused({ jobName: 'mail' }), false);
  });

  test('retries all failed jobs', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    const worker = work(() => Promise.reject(new Error('down')));
    await Promise.all([collect(worker, 'failed', 3), queue.addBulk(jobs(3))]);
    await worker.close();

    await go('queues/work');
    await pressAndConfirm(page, 'Retry all failed');
    await sees(page, 'Retried 3 jobs.');
    await sees(page, 'No failed jobs');
    assert.equal(await queue.count('waiting'), 3);
  });

  test('lists schedules with their next run, and removes one', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.cron('0 0 1 1 *', 'new-year', {});
    const [{ nextRunAt }] = await queue.getSchedules();

    await go('queues/work?tab=schedules');
    await sees(page, '0 0 1 1 *');
    assert.deepEqual(new Date(await page.locator('time').getAttribute('datetime')), new Date(nextRunAt));
    await pressAndConfirm(page, 'Remove');
    await sees(page, 'Removed the schedule new-year.');
    assert.deepEqual(await queue.getSchedules(), []);
  });

  test('finds a job by id and cancels it with the keyboard alone', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.add('needle', {}, { jobId: 'order-7' });
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await go('queues/work');
    await link(page, 'needle').waitFor();

    await press('/', ...'order-', 'Enter');
    await sees(page, 'work has no job with the id “order-”.');
    await press('7', 'Enter');
    await seesBadge(page, 'Waiting');

    await press('Tab', 'Enter');
    await page.getByRole('dialog').waitFor();
    await press('Tab', 'Enter');
    await seesBadge(page, 'Cancelled');
  });
});
