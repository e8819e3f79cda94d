import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Queue, TestClock, Worker } from '@conveyor/core';
import {
  assertAccessible,
  inChromium,
  link,
  manyJobs,
  openDashboard,
  panel,
  refresh,
  sees,
  seesBadge,
} from '../../support/browser.mjs';
import { deferred } from '../../support/signals.mjs';
import { testOnStores } from './stores.mjs';

const row = (page, text) => page.locator('tbody tr').filter({ hasText: text });
const cell = (row, title) => row.locator(`[data-title="${title}"]`);
const firstQueue = (page, name) => link(page.locator('.queue-list tbody tr').first(), name).waitFor();
const fail = () => Promise.reject(new Error('down'));

inChromium('dashboard: overview, history, workers and finding', () => {
  test('flags a queue whose only work is overdue, and says what that is', async (t) => {
    const clock = new TestClock();
    const { page, queue, go } = await openDashboard(t, { clock });
    await queue.add('job', {}, { delay: '1m' });
    await clock.advance('1h');
    await go();
    await sees(row(page, 'work'), 'No worker');
    await seesBadge(page, '1 queue in trouble');
    await link(row(page, 'work'), 'work').click();
    // No job is in the state `waiting`, so a banner that spoke only of those would send the reader to an empty list.
    assert.match(await page.getByRole('alert').innerText(), /overdue.*no worker/is);
  });

  test('marks a count that is not whole yet, and then shows the whole one', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.add('job', {});
    await page.route('**/v1/overview?quick=true', async (route) => {
      const json = await (await route.fetch()).json();
      Object.assign(json.queues[0], { counting: true }).counts.waiting = 10_000;
      await route.fulfill({ json });
    });
    const whole = deferred();
    await page.route('**/v1/overview', (route) => whole.promise.then(() => route.continue()));
    await go();
    await sees(cell(row(page, 'work'), 'Waiting'), '10,000+');
    whole.resolve();
    await cell(row(page, 'work'), 'Waiting').getByText('1', { exact: true }).waitFor();
  });

  test('goes from empty to live counts, with cancelled jobs apart and events off', async (t) => {
    const clock = new TestClock();
    const { page, queue, work, go } = await openDashboard(t, { events: false, clock });
    await go();
    await sees(page, 'No queues yet');
    await assertAccessible(page);

    const [stopped] = await queue.addBulk(manyJobs(1203));
    await stopped.cancel();
    await clock.advance('10m');
    await refresh(page);
    await sees(cell(row(page, 'work'), 'Waiting'), '1,202');
    await sees(cell(row(page, 'work'), 'Oldest'), '10m');
    await sees(row(page, 'work'), 'No worker');
    await seesBadge(page, '1 queue in trouble');
    await assertAccessible(page);

    work((job) => ['job-1', 'job-2'].includes(job.name) && fail(), { concurrency: 100 });
    await clock.settle();
    await refresh(page);
    for (const [title, count] of Object.entries({
      Completed: '1,200',
      Failed: '2',
      Cancelled: '1',
      Workers: '1',
    })) {
      await sees(cell(row(page, 'work'), title), count);
    }
    await sees(panel(page, 'History'), 'Completed 1,200');
    assert.equal(await page.locator('main .badge').count(), 0);
  });

  test('puts a queue that backs off first among 300, and sorts and filters them all', async (t) => {
    const clock = new TestClock();
    const { page, store, queue, work, go } = await openDashboard(t, { clock });
    await Promise.all(
      manyJobs(300).map((_, index) => new Queue(`tenant-${index}`, { store }).add('job', {})),
    );
    await new Queue('tenant-250', { store }).addBulk(manyJobs(5));
    await queue.add('job', {}, { attempts: 3, backoff: { type: 'fixed', delay: '1d' } });
    work(fail);
    await clock.settle();

    await go();
    await firstQueue(page, 'work');
    await sees(row(page, 'work').first(), 'Failing');
    await clock.advance('20m');
    await refresh(page);
    await sees(page.locator('.queue-list tbody tr').first(), 'Backing off');

    await link(page, 'Waiting').click();
    await firstQueue(page, 'tenant-250');
    await link(page, 'Waiting').click();
    await firstQueue(page, 'work');
    await page.getByLabel('Sort').selectOption('name');
    await link(page, 'Next').click();
    await firstQueue(page, 'tenant-50');

    await page.getByLabel('Filter queues').pressSequentially('T-29');
    await firstQueue(page, 'tenant-29');
    await page.reload();
    await firstQueue(page, 'tenant-29');
  });

  test('opens with the history of each range, and leads from a step to its jobs', async (t) => {
    const clock = new TestClock(new Date('2030-01-01T00:00:00Z'));
    const { page, queue, work, go } = await openDashboard(t, { clock });
    const [stopped] = await queue.addBulk(manyJobs(2));
    await stopped.cancel();
    work(() => {});
    for (const [ahead, name] of [
      ['10d', 'week'],
      ['3d', 'day'],
      ['5h', 'hour'],
    ]) {
      await clock.advance(ahead);
      await queue.add(name, {});
    }
    await clock.advance('1m');
    await queue.pause();
    await queue.add('late', {});
    await clock.advance('2s');
    await queue.resume();
    await clock.settle();

    await go('queues/work');
    const history = panel(page, 'History');
    await history.getByText(/^p95 (1\.9|2|2\.1)s$/).waitFor();
    for (const [range, completed] of Object.entries({ Month: 5, Week: 4, Day: 3, Hour: 2 })) {
      await link(history, range).click();
      await sees(history, `Completed ${completed}`);
      await sees(history, `Cancelled ${range === 'Month' ? 1 : 0}`);
    }

    const chart = page.getByRole('slider', { name: 'Throughput over time' });
    await chart.press('ArrowLeft');
    await sees(history, 'Completed 1');
    await chart.press('Enter');
    await sees(page, '1 job matches');
    await link(page, 'hour').waitFor();
  });

  test('groups failed attempts by error, and leads to their jobs', async (t) => {
    const clock = new TestClock();
    const { page, queue, work, go } = await openDashboard(t, { clock });
    const errors = ['<b>timeout</b>', '<b>timeout</b>', 'declined', 'full', 'gone'];
    await queue.addBulk(manyJobs(5, (index) => ({ data: index, opts: { attempts: index === 0 ? 2 : 1 } })));
    work((job) => Promise.reject(new Error(errors[job.data])));
    await clock.advance('1m');

    await go('queues/work');
    const worst = panel(page, 'Errors').locator('tbody tr').first();
    await sees(cell(worst, 'Attempts'), '3');
    await sees(cell(worst, 'Retried'), '1');
    await page.getByRole('button', { name: 'Show 4 errors' }).click();
    await link(page, 'Jobs with the error gone').waitFor();
    await assertAccessible(page);
    await link(worst, 'Jobs with the error <b>timeout</b>').click();
    await sees(page, '2 jobs match');
  });

  testOnStores('lists workers, and names the waiting jobs that none would take', async (t, openDashboard) => {
    const { page, store, queue, work, go } = await openDashboard(t);
    await go('workers');
    await sees(page, 'No worker is running');

    const worker = work({ mail: () => new Promise(() => {}) }, { concurrency: 3 });
    new Worker('other', () => {}, { store });
    await queue.addBulk(['mail', 'fax'].map((name) => ({ name, data: {} })));
    await page.reload();
    await sees(row(page, worker.id), '1 of 3');
    await sees(row(page, worker.id), 'Only mail');
    await row(page, worker.id).getByText(`pid ${process.pid}`).waitFor();
    await link(page.getByRole('alert'), 'work').waitFor();
    await assertAccessible(page);

    await page.getByLabel('Filter workers').fill('OTHER');
    await sees(page, '1 worker on 1 host');
    await link(page.getByRole('alert'), 'work').click();
    await sees(page, 'No live worker takes the waiting jobs named fax.');
  });

  testOnStores(
    'finds the short id that a list shows, and an id that several queues have',
    async (t, openDashboard) => {
      const { page, store, queue, go } = await openDashboard(t);
      const { id } = await queue.add('needle', {});
      for (const name of ['left', 'right'])
        await new Queue(name, { store }).add(name, {}, { jobId: 'order-7' });
      async function find(text) {
        const field = page.getByRole('searchbox', { name: /Find a job|An id/ });
        await field.fill(text);
        await field.press('Enter');
      }

      await go('queues/work');
      await find(await page.locator('td.id').textContent());
      await page.waitForURL(`**/jobs/${id}`);
      await page.goBack();
      await seesBadge(page, 'work');

      await find('ORDER-');
      await row(page, 'left').waitFor();
      await find(id.slice(0, -2).toUpperCase());
      await page.waitForURL(`**/jobs/${id}`);

      await find('der-7');
      await row(page, 'left').waitFor();
      await row(page, 'right').waitFor();
      await assertAccessible(page);
      await find('nothing');
      await sees(page, 'No job has this id, or one that starts or ends so');
    },
  );
});
