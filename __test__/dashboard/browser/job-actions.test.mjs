import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  assertAccessible,
  button,
  inChromium,
  openDashboard,
  panel,
  sees,
  seesBadge,
} from '../../support/browser.mjs';
import { aborted, deferred, once } from '../../support/signals.mjs';
import { testOnStores } from './stores.mjs';

const BIG = '9007199254740993';

const untilStopped = (_job, signal) => aborted(signal);

/** Holds back the page's readings of the job `one` from now on, but not those that follow a change. */
async function makeStale(page) {
  const changed = deferred();
  await page.route(/\/jobs\/one\b/, async (route) => {
    if (route.request().method() === 'GET') await changed.promise;
    else changed.resolve();
    await route.continue();
  });
  await page.waitForRequest(/\/jobs\/one$/);
}

inChromium('dashboard: changing a job', () => {
  test('does not say that it cancelled a job that had completed', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    await queue.add('quick', {}, { jobId: 'one' });
    await go('queues/work/jobs/one');
    await button(page, 'Cancel job').click();
    await once(
      work(() => 'done'),
      'completed',
    );
    await button(page.getByRole('dialog'), 'Cancel job').click();
    await page.getByText('The job was waiting, but is completed now. Nothing was changed.').waitFor();
  });

  test('does not run a job again that has completed since it was seen to fail', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    const job = await queue.add('flaky', {}, { jobId: 'one' });
    await job.moveToFailed(new Error('no'));
    await go('queues/work/jobs/one');
    await seesBadge(page, 'Failed');
    await makeStale(page);
    const worker = work(() => 'done');
    await Promise.all([once(worker, 'completed'), job.retry()]);
    await worker.close();

    await button(page, 'Retry').click();
    await page.getByText('The job was failed, but is completed now.').waitFor();
    assert.equal((await queue.getJob('one')).state, 'completed');
  });

  test('does not remove a job that has started since the question was asked', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    await queue.add('slow', {}, { jobId: 'one' });
    await go('queues/work/jobs/one');
    await button(page, 'Remove').click();
    await once(work(untilStopped), 'active');
    await button(page.getByRole('dialog'), 'Remove').click();
    await page.getByText('The job was waiting, but is active now.').waitFor();
    assert.equal((await queue.getJob('one')).state, 'active');
  });

  testOnStores('edits and clones data without rounding its numbers', async (t, openDashboard) => {
    const { page, queue, base, go } = await openDashboard(t);
    const stored = async (id) => (await fetch(`${base}v1/queues/work/jobs/${id}`)).text();
    await queue.add('pay', {}, { jobId: 'one', attempts: 4 });
    await go('queues/work/jobs/one');

    await button(page, 'Edit data').click();
    const field = page.getByRole('textbox', { name: 'Data' });
    await field.fill('{"account": ');
    await button(page, 'Save').click();
    await page.getByRole('alert').getByText('is not JSON').waitFor();
    await assertAccessible(page);
    await field.fill(`{"account": ${BIG}}`);
    await button(page, 'Save').click();
    await sees(panel(page, 'Data'), BIG);
    assert.ok((await stored('one')).includes(`"data":{"account":${BIG}}`));

    await button(page, 'Clone').click();
    await button(page.getByRole('dialog'), 'Add job').click();
    await page.waitForURL(/jobs\/(?!one)/);
    assert.ok(
      (await stored(page.url().split('/').at(-1))).includes(
        `"data":{"account":${BIG}},"opts":{"attempts":4}`,
      ),
    );
  });

  test('keeps an edit on the screen, unsaved, if the job has changed or started meanwhile', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    const job = await queue.add('pay', 'first', { jobId: 'one' });
    await go('queues/work/jobs/one');
    await button(page, 'Edit data').click();
    const field = page.getByRole('textbox', { name: 'Data' });
    await field.fill('"mine"');

    await job.updateData('theirs');
    await button(page, 'Save').click();
    await page.getByText('The data has been changed since you opened it.').waitFor();

    await job.updateData('first');
    work(untilStopped);
    await seesBadge(page, 'Active');
    await button(page, 'Save').click();
    await page.getByText('The job was waiting, but is active now.').waitFor();
    assert.equal(await field.inputValue(), '"mine"');
    assert.equal((await queue.getJob('one')).data, 'first');
  });

  test('offers no change on a read-only server', async (t) => {
    const { page, queue, work, go } = await openDashboard(t, { admin: { readOnly: true } });
    work((job) => job.waitFor('approval'));
    await queue.add('order', {}, { jobId: 'one' });
    await go('queues/work/jobs/one');
    await sees(panel(page, 'Waiting for'), 'approval');
    assert.deepEqual(await page.getByRole('main').getByRole('button').allTextContents(), []);
  });
});
