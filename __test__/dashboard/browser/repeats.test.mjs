import assert from 'node:assert/strict';
import { test } from 'node:test';
import { TestClock } from '@conveyor/core';
import { button, inChromium, openDashboard, sees } from '../../support/browser.mjs';
import { until } from '../../support/signals.mjs';
import { dialog, fillIn, loseAnswer, reads } from './actions.mjs';
import { testOnStores } from './stores.mjs';

/** Waits twice for one name, and returns both answers. */
const twice = async (job) => [await job.waitFor('approval'), await job.waitFor('approval')];

inChromium('dashboard: changes that come twice', () => {
  testOnStores(
    'does not let a second operator answer the next wait of the same name',
    async (t, openDashboard) => {
      const { page, queue, work, go } = await openDashboard(t);
      work(twice);
      const job = await queue.add('order', {}, { jobId: 'one' });
      await go('queues/work/jobs/one');
      await button(page, 'Send approval').click();
      await job.send('approval', 'first');
      await until(async () => (await job.getSteps()).length === 2);
      await fillIn(page, { Value: '"late"' }, 'Send');
      await reads(dialog(page), 'has already been answered');
      await job.send('approval', 'second');
      assert.deepEqual(await job.waitUntilFinished(), ['first', 'second']);
    },
  );

  test('does not answer the wait of a job that has started over', async (t) => {
    const clock = new TestClock();
    const { page, queue, work, go } = await openDashboard(t, { clock });
    work(async (job) => job.restart([...job.data, await job.waitFor('approval')]));
    const job = await queue.add('loop', [], { jobId: 'one' });
    await go('queues/work/jobs/one');
    await button(page, 'Send approval').click();
    await clock.advance('1s');
    await job.send('approval', 'first');
    await clock.settle();
    await fillIn(page, { Value: '"late"' }, 'Send');
    await reads(dialog(page), 'has already been answered');
    await clock.settle();
    assert.deepEqual((await queue.getJob('one')).data, ['first']);
  });

  testOnStores(
    'delivers a message once, and adds a job once, after a lost answer',
    async (t, openDashboard) => {
      const { page, queue, work, go } = await openDashboard(t);
      const worker = work(twice);
      const job = await queue.add('order', {}, { jobId: 'one' });
      await go('queues/work/jobs/one');
      await loseAnswer(page, /messages$/);
      await button(page, 'Send approval').click();
      await fillIn(page, { Value: '"first"' }, 'Send');
      await reads(dialog(page), 'may or may not have been made');
      await until(async () => (await job.getSteps()).length === 2);
      await button(dialog(page), 'Send').click();
      await sees(page, 'Sent approval.');
      await job.send('approval', 'second');
      assert.deepEqual(await job.waitUntilFinished(), ['first', 'second']);
      await worker.close();

      await go('queues/work');
      await loseAnswer(page, /work\/jobs$/);
      await button(page, 'Add job').click();
      await fillIn(page, { Name: 'mail' }, 'Add job');
      await reads(dialog(page), 'makes no second job');
      await fillIn(page, { Data: '1' }, 'Add job');
      await reads(dialog(page), 'The earlier try did add the job');
      await button(page, 'Go back').click();
      await button(page, 'Add job').click();
      await fillIn(page, { Name: 'mail' }, 'Add job');
      await sees(page, 'Added mail.');
      assert.equal(await queue.count('waiting'), 1);
    },
  );

  testOnStores(
    'does not say that a change failed when only its answer was lost',
    async (t, openDashboard) => {
      const { page, queue, go } = await openDashboard(t);
      await queue.add('mail', {});
      await go('queues/work');
      await loseAnswer(page, /pause$/);
      await button(page, 'Pause').click();
      await reads(page, 'Pause got no answer.');
      assert.equal(await queue.isPaused(), true);

      await queue.cron('0 0 29 2 *', 'report', {});
      await go('queues/work?tab=schedules');
      await loseAnswer(page, /run$/);
      await button(page, 'Run now report').click();
      await reads(page, 'Run now got no answer.');
      await button(page, 'Run now report').click();
      await reads(page, 'Added a run of report');
      assert.equal(await queue.count('waiting'), 2);
    },
  );
});
