import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { test } from 'node:test';
import {
  assertAccessible,
  assertFits,
  button,
  inChromium,
  link,
  openDashboard,
  panel,
  pressAndConfirm,
  sees,
  seesBadge,
  signIn,
  TOKEN,
} from '../../support/browser.mjs';
import { aborted, deferred, once, until } from '../../support/signals.mjs';
import { testOnStores } from './stores.mjs';

const PHONE = { viewport: { width: 390, height: 800 } };
const MARKUP = '<img src="/probe" onerror="alert(1)"><b>bold</b>';

inChromium('dashboard: a job', () => {
  test('signs in, watches progress move, and cancels the running handler', async (t) => {
    const { page, queue, work, go } = await openDashboard(t, { admin: { authTokens: [TOKEN] } });
    const started = deferred();
    work((job, signal) => {
      started.resolve({ job, signal });
      return aborted(signal);
    });
    await queue.add('transcode', {});
    const { job, signal } = await started.promise;
    const bar = (value) => page.locator(`progress[value="${value}"]`).waitFor();

    await go();
    await signIn(page);
    await link(page, 'work').click();
    await job.updateProgress(20, 'Downloading');
    await bar(20);
    await job.updateProgress(55, 'Encoding');
    await bar(55);

    await link(page, 'transcode').click();
    await job.updateProgress(80, 'Uploading');
    await bar(80);
    await sees(panel(page, 'Progress'), 'Uploading');
    await link(panel(page, 'Details'), job.lockedBy).waitFor();

    await button(page, 'Cancel job').click();
    await button(page, 'Go back').click();
    await job.updateProgress(90);
    await bar(90);
    assert.equal(signal.aborted, false);

    await pressAndConfirm(page, 'Cancel job');
    assert.equal((await aborted(signal)).code, 'cancelled');
    await seesBadge(page, 'Cancelled');
    await sees(page, 'This job was cancelled. It did not fail.');
    assert.equal(await page.locator('.job [data-tone=red]').count(), 0);
  });

  test('shows progress details as text unless they are null, also after the job has ended', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    const [started, finish] = [deferred(), deferred()];
    work((job) => {
      started.resolve(job);
      return finish.promise;
    });
    await queue.add('import', {}, { jobId: 'one' });
    const job = await started.promise;
    const details = panel(page, 'Progress details');

    await job.updateProgress(0, undefined, false);
    await go('queues/work/jobs/one');
    await sees(details, 'false');
    await job.updateProgress(10);
    await details.waitFor({ state: 'detached' });

    await job.updateProgress(50, 'Reading', { file: MARKUP });
    finish.resolve();
    await seesBadge(page, 'Completed');
    assert.equal(await details.locator('pre').textContent(), JSON.stringify({ file: MARKUP }, null, 2));
    await assertAccessible(page);
  });

  test('shows nested options as they were given', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    for (const [name, opts] of Object.entries({
      kept: { removeOnComplete: { count: 5 }, deduplication: { key: MARKUP, window: '5m' } },
      repeated: { repeat: { every: '1h', overlap: true } },
    })) {
      const { id } = await queue.add(name, {}, opts);
      await go(`queues/work/jobs/${encodeURIComponent(id)}`);
      await seesBadge(page, name);
      assert.equal(await panel(page, 'Options').locator('pre').textContent(), JSON.stringify(opts, null, 2));
    }
  });

  testOnStores('shows a failure with its stack and logs, and retries it', async (t, openDashboard) => {
    const { page, queue, work, go } = await openDashboard(t);
    let runs = 0;
    const worker = work(async function chargeCard(job) {
      await job.log(`run ${++runs}`);
      if (runs === 1) throw new Error('card declined');
      return { receipt: 'R-1' };
    });
    await Promise.all([once(worker, 'failed'), queue.add('charge', { order: 'A-17' })]);

    await go('queues/work?tab=failed');
    await sees(page, 'card declined');
    await link(page, 'charge').click();
    await sees(panel(page, 'Data'), '"A-17"');
    await sees(panel(page, 'Attempts'), 'run 1');
    await panel(page, 'Attempts')
      .getByText(/at .*chargeCard/)
      .waitFor();

    await button(page, 'Retry').click();
    await seesBadge(page, 'Completed');
    await sees(panel(page, 'Result'), '"R-1"');
    assert.equal(runs, 2);
  });

  test('gives each attempt its own logs and worker, under one numbering', async (t) => {
    const { page, queue, work, go } = await openDashboard(t, { browser: PHONE });
    const job = await queue.add('charge', {}, { jobId: 'one', attempts: 3 });
    await job.log('from outside');
    const workerIds = [];
    for (const [index, word] of ['first', 'second'].entries()) {
      const worker = work(async (job) => {
        worker.pause();
        workerIds.push(job.lockedBy);
        await job.log(`${word} log`);
        throw new Error(`${word} error`);
      });
      await until(async () => (await queue.getJob('one')).attemptsMade > index);
      await worker.close();
    }

    await go('queues/work/jobs/one');
    await sees(page.getByRole('alert'), 'Attempt 2 failed');
    await sees(panel(page, 'Details'), '2 (2 failed)');
    await sees(panel(page, 'Other logs'), 'from outside');
    const attempt = (number) =>
      panel(page, 'Attempts')
        .getByRole('group')
        .filter({ hasText: `Attempt ${number}` });
    await attempt(1).locator('summary').press('Enter');
    for (const [index, word] of ['first', 'second'].entries()) {
      await sees(attempt(index + 1), `${word} log`);
      await sees(attempt(index + 1), workerIds[index]);
    }
    assert.notEqual(workerIds[0], workerIds[1]);
    await assertFits(page);
    await assertAccessible(page);
  });

  test('shows markup in names, ids, data, logs, steps, output and errors as text', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    const worker = work(async (job) => {
      await job.log(MARKUP);
      await job.step(MARKUP, () => job.write(MARKUP));
      throw new Error(MARKUP);
    });
    const noMarkup = async () => assert.equal(await page.locator('main img, main b').count(), 0);
    const jobId = `a/b?c#d%e ${MARKUP}`;

    await go('events');
    await sees(page, 'Streaming');
    await Promise.all([once(worker, 'failed'), queue.add(MARKUP, [MARKUP], { jobId })]);
    await sees(page.getByRole('row').filter({ hasText: 'archived' }), MARKUP);
    await noMarkup();

    await go('queues/work?tab=failed');
    await link(page, MARKUP).waitFor();
    await noMarkup();

    await link(page, MARKUP).click();
    await sees(panel(page, 'Details'), jobId);
    await sees(page.getByRole('heading'), MARKUP);
    await sees(panel(page, 'Data'), JSON.stringify(MARKUP));
    await sees(panel(page, 'Attempts').locator('pre'), MARKUP);
    await sees(panel(page, 'Steps'), MARKUP);
    await sees(panel(page, 'Output'), MARKUP);
    await noMarkup();
  });

  test('says why a job that is ready has not started', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    await queue.add('idle', {}, { jobId: 'one' });
    await queue.pause();
    await go('queues/work/jobs/one');
    await sees(panel(page, 'Waiting for'), 'The end of the pause of its queue');
    await sees(panel(page, 'Waiting for'), 'A worker: none that is running takes this job');

    work(() => {});
    await page.reload();
    await sees(panel(page, 'Waiting for'), 'The end of the pause of its queue');
    await page.getByText('A worker: none').waitFor({ state: 'detached' });
  });

  test('promotes a delayed job, then removes it', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.add('later', {}, { jobId: 'one', delay: '1h' });
    await go('queues/work/jobs/one');

    await button(page, 'Promote').click();
    await seesBadge(page, 'Waiting');
    await pressAndConfirm(page, 'Remove');
    await sees(page, 'Removed later.');
    assert.equal(await queue.getJob('one'), null);

    await go('queues/work/jobs/one');
    await sees(page, 'No job has this id');
  });

  test('says so when the job is removed elsewhere, or an action fails', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    const job = await queue.add('doomed', {}, { jobId: 'one' });
    await go('queues/work/jobs/one');
    await button(page, 'Remove').click();
    await job.remove();
    await page.getByText('This job has been removed').waitFor();
    await button(page.getByRole('dialog'), 'Remove').click();
    await page.getByRole('status').getByText('Remove failed.').waitFor();
  });

  test('shows the start of a large payload, and downloads all of it', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    const data = { text: 'x'.repeat(1_000_000) };
    await queue.add('large', data, { jobId: 'one' });
    await go('queues/work/jobs/one');

    const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Download').click()]);
    assert.deepEqual(JSON.parse(await readFile(await download.path(), 'utf8')), data);
    assert.ok((await panel(page, 'Data').textContent()).length < 50_000);
  });

  test('does not take the job ".." for its queue', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.add('dots', {}, { jobId: '..' });
    await go('queues/work');
    await link(page, 'dots').click();
    await sees(page, 'Invalid name: a URL cannot hold ".."');
  });
});
