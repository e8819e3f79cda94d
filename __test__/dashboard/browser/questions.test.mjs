import assert from 'node:assert/strict';
import { test } from 'node:test';
import { FlowProducer } from '@conveyor/core';
import { button, inChromium, link, manyJobs, openDashboard, panel, sees } from '../../support/browser.mjs';
import { until } from '../../support/signals.mjs';
import { suspended } from '../../support/workflows.mjs';
import { dialog, fillIn, reads, runAll } from './actions.mjs';
import { testOnStores } from './stores.mjs';

const nothing = () => {};

async function order(job) {
  await job.step('mail', nothing);
  await job.step('charge', nothing, { undo: nothing });
  if (job.data.waits) await job.waitFor('packed');
}

inChromium('dashboard: questions before a change', () => {
  testOnStores(
    'says what a retry, a cancel and a removal do to a workflow’s steps',
    async (t, openDashboard) => {
      const { page, queue, work, go } = await openDashboard(t);
      work(order);
      await (await queue.add('done', {}, { jobId: 'done' })).waitUntilFinished();
      await suspended(queue, await queue.add('open', { waits: true }, { jobId: 'open' }));

      await go('queues/work/jobs/done');
      await button(page, 'Retry').click();
      await sees(dialog(page), '2 steps that have run will run again: “mail” and “charge”.');
      await go('queues/work?tab=completed');
      await button(page, 'Retry all').click();
      await sees(dialog(page), '1 completed workflow starts over, so all its steps run again.');
      await go('queues/work?tab=delayed');
      await button(page, 'Remove all').click();
      await sees(dialog(page), '1 workflow has steps to undo, and is not removed. Cancel it first.');

      await go('queues/work/jobs/open');
      await button(page, 'Remove').click();
      await sees(page, 'open cannot be removed while it has 1 step to undo. Cancel it first.');
      await button(page, 'Cancel job').click();
      await sees(dialog(page), '1 step has run, and will be undone: “charge”.');
      await sees(dialog(page), '1 step has run and has no undo, so it stays done: “mail”.');
    },
  );

  test('counts the children that a clone leaves out, and the descendants that a cancel takes along', async (t) => {
    const { page, store, go } = await openDashboard(t);
    const node = (name, children) => ({ name, queueName: 'work', data: {}, opts: { jobId: name }, children });
    await new FlowProducer({ store }).add(node('root', [node('left', [node('leaf')]), node('right')]));
    await go('queues/work/jobs/root');
    await button(page, 'Clone').click();
    await reads(dialog(page), '2 children are left out');
    await button(page, 'Go back').click();
    await button(page, 'Cancel job').click();
    await reads(dialog(page), '3 unfinished descendants are cancelled too.');
    await button(page, 'Go back').click();
    await button(page, 'Remove').click();
    await reads(dialog(page), '2 unfinished children are not removed with it.');
  });

  testOnStores('counts the ticks that a removal skips', async (t, openDashboard) => {
    const { page, queue, go } = await openDashboard(t);
    for (const name of ['report', 'backup']) await queue.cron('0 0 29 2 *', name, {});
    await queue.add('later', {}, { delay: '1h' });
    await go('queues/work?tab=delayed');
    await button(page, 'Remove all').click();
    await sees(dialog(page), 'Remove 3 jobs?');
    await sees(dialog(page), '2 jobs are the next runs of schedules, so those ticks are skipped.');
    await button(page, 'Go back').click();

    await link(page, 'report').click();
    await button(page, 'Cancel job').click();
    await reads(dialog(page), 'the schedule “report”, so that tick is skipped.');
    await go('queues/work?tab=schedules');
    await button(page, 'Remove report').click();
    await reads(dialog(page), 'with its 1 pending run.');
  });

  testOnStores(
    'says how many jobs a retention deletes, and which retention is in force',
    async (t, openDashboard) => {
      const dashboard = await openDashboard(t);
      const { page, store, queue, go } = dashboard;
      await runAll(dashboard, manyJobs(5), nothing, 'completed');
      await store.configure({ retention: { completed: { age: '1 month' } } });
      await go('queues/work?tab=settings');
      await sees(panel(page, 'Retention'), '1 month from the default');

      await button(page, 'Edit the default retention').click();
      await fillIn(page, { 'Completed jobs to keep': '4' }, 'Save');
      await sees(dialog(page), 'work: 1 completed job');
      await button(dialog(page), 'Go back').click();
      await fillIn(page, { 'Keep completed jobs for': '1ms' }, 'Save');
      await sees(dialog(page), 'Delete up to 5 jobs now?');
      await button(dialog(page), 'Go back').click();
      await button(page.getByRole('dialog', { name: 'Default retention' }), 'Go back').click();
      assert.deepEqual(Object.keys((await store.getSettings()).retention.completed), ['age']);

      await button(page, 'Edit the retention').click();
      await fillIn(page, { 'Completed jobs to keep': '2' }, 'Save');
      await sees(dialog(page), 'Delete up to 3 jobs now?');
      await button(page, 'Save and delete').click();
      await sees(panel(page, 'Default retention'), '1 month not for this queue');
      await sees(panel(page, 'Retention').locator('dd').first(), 'No limit');
      await until(async () => (await queue.count('completed')) === 2);
    },
  );
});
