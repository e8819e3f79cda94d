import assert from 'node:assert/strict';
import { test } from 'node:test';
import { FlowProducer, Queue } from '@conveyor/core';
import {
  assertAccessible,
  button,
  inChromium,
  link,
  openDashboard,
  panel,
  pressAndConfirm,
  sees,
  seesBadge,
} from '../../support/browser.mjs';
import { collect } from '../../support/signals.mjs';
import { testOnStores } from './stores.mjs';

const flowJob = (name, queueName, children, opts) => ({
  name,
  queueName,
  data: {},
  opts: { jobId: name, ...opts },
  children,
});
const leaves = (length) => Array.from({ length }, (_, index) => flowJob(`leaf-${index}`, 'parts'));
const names = (page) => panel(page, 'Flow').getByRole('link').allTextContents();

inChromium('dashboard: a flow', () => {
  testOnStores(
    'shows the flow around a job, from its root and on the right page of its siblings',
    async (t, openDashboard) => {
      const { page, store, go } = await openDashboard(t);
      await new FlowProducer({ store }).add(flowJob('root', 'work', [flowJob('middle', 'work', leaves(45))]));

      await go('queues/parts/jobs/leaf-30');
      const flow = panel(page, 'Flow');
      await sees(flow.locator('[aria-current=true]'), 'leaf-30');
      await button(flow, 'Next').click();
      await link(flow, 'leaf-44').waitFor();
      await link(flow, 'root').click();
      await seesBadge(page, 'On children');
    },
  );

  test('unfolds the finished branches of a flow', async (t) => {
    const { page, store, work, go } = await openDashboard(t);
    const worker = work(() => {});
    const tree = flowJob('root', 'work', [flowJob('middle', 'work', [flowJob('leaf', 'work')])]);
    await Promise.all([collect(worker, 'completed', 3), new FlowProducer({ store }).add(tree)]);

    await go('queues/work/jobs/root');
    await link(page, 'leaf').waitFor();
    await button(page, 'Children of middle').click();
    await link(page, 'leaf').waitFor({ state: 'detached' });
  });

  test('puts the one child that failed among many first', async (t) => {
    const { page, store, go } = await openDashboard(t);
    await new FlowProducer({ store }).add(flowJob('root', 'work', [flowJob('middle', 'work', leaves(2000))]));
    await (await new Queue('parts', { store }).getJob('leaf-1500')).moveToFailed(new Error('bad page'));

    await go('queues/work/jobs/root');
    await sees(panel(page, 'Flow'), 'bad page');
    assert.deepEqual((await names(page)).slice(0, 4), ['root', 'middle', 'leaf-1500', 'leaf-0']);
    await assertAccessible(page);
  });

  testOnStores('counts removed children, and takes no stranger for a relative', async (t, openDashboard) => {
    const { page, store, queue, go } = await openDashboard(t);
    const parts = new Queue('parts', { store });
    await new FlowProducer({ store }).add(
      flowJob('root', 'work', leaves(45), { failParentOnChildFailure: 'ignore' }),
    );
    for (const id of ['leaf-0', 'leaf-1']) await (await parts.getJob(id)).remove();
    await parts.add('stranger', {}, { jobId: 'leaf-0' });

    // The removals have moved it to the page before the one that its place at birth gives.
    await go('queues/parts/jobs/leaf-20');
    await sees(page, '2 children have been removed or detached.');
    await sees(page.locator('.tree [aria-current=true]'), 'leaf-20');
    await button(page, 'Previous').click();
    await link(page, 'leaf-2').waitFor();
    assert.deepEqual((await names(page)).slice(0, 2), ['root', 'leaf-2']);

    await (await queue.getJob('root')).remove();
    await queue.add('stranger', {}, { jobId: 'root' });
    await page.reload();
    await sees(page, 'The parent root has been removed.');
    assert.deepEqual(await names(page), ['leaf-20']);
  });

  test('tells the fate of the parent before a child is cancelled or removed', async (t) => {
    const { page, store, queue, go } = await openDashboard(t);
    for (const [policy, action, fate, state] of [
      ['fail', 'Cancel job', 'will fail as a result.', 'failed'],
      ['remove', 'Remove', 'will be removed as a result.', undefined],
      ['ignore', 'Remove', 'will run without its result.', 'waiting'],
    ]) {
      const child = flowJob(`of-${policy}`, 'parts');
      await new FlowProducer({ store }).add(
        flowJob(policy, 'work', [child], { failParentOnChildFailure: policy }),
      );
      await go(`queues/parts/jobs/${child.name}`);
      await sees(page.getByRole('heading'), child.name);
      await button(page, action).click();
      await sees(page.getByRole('dialog'), `Its parent “${policy}” ${fate}`);
      await button(page.getByRole('dialog'), action).click();
      await page.getByRole('status').getByText(child.name).waitFor();
      assert.equal((await queue.getJob(policy))?.state, state);
    }

    await go('queues/parts/jobs/of-fail');
    await button(page, 'Retry').click();
    await page.getByRole('dialog').getByText('Retry the parent to run both.').waitFor();
    await button(page, 'Go back').click();
    await button(page, 'Remove').click();
    await sees(page.getByRole('dialog'), 'Its parent “fail” can then no longer be retried.');
  });

  test("lets a child's onFailure win over its parent's policy, also for a child added later", async (t) => {
    const { page, store, queue, go } = await openDashboard(t);
    const parts = new Queue('parts', { store });
    for (const [index, [opts, action, fate, state]] of [
      [{ onFailure: 'fail' }, 'Cancel job', 'will fail as a result.', 'failed'],
      [
        { onFailure: 'continue' },
        'Remove',
        'will run at once, without waiting for any other job.',
        'waiting',
      ],
      [
        { onFailure: 'wait' },
        'Cancel job',
        'will go on waiting until this job is retried.',
        'waiting-children',
      ],
      [{ onFailure: 'wait' }, 'Remove', 'will fail as a result.', 'failed'],
      [{ onFailure: 'wait', removeOnFail: true }, 'Cancel job', 'will fail as a result.', 'failed'],
    ].entries()) {
      const parent = await queue.add(
        'root',
        {},
        { jobId: `root-${index}`, failParentOnChildFailure: 'ignore' },
      );
      const child = await parts.add(`child-${index}`, {}, { ...opts, parent });
      await parts.add('slow', {}, { parent });
      await go(`queues/parts/jobs/${child.id}`);
      await sees(page.getByRole('heading'), child.name);
      await button(page, action).click();
      await sees(page.getByRole('dialog'), `Its parent “root” ${fate}`);
      await button(page.getByRole('dialog'), action).click();
      await page.getByRole('status').getByText(child.name).waitFor();
      assert.equal((await queue.getJob(parent.id)).state, state);
    }

    await go('queues/work/jobs/root-1');
    await sees(page, 'A worker: none that is running takes this job');
    assert.equal(await panel(page, 'Waiting for').getByRole('listitem').count(), 1);

    await go('queues/work/jobs/root-2');
    await sees(panel(page, 'Waiting for'), '1 unfinished child');
    await link(panel(page, 'Waiting for'), 'child-2').click();
    await seesBadge(page, 'Cancelled');
    await button(page, 'Remove').click();
    await sees(page.getByRole('dialog'), 'Its parent “root” will fail as a result.');
  });

  test('detaches a child, which frees its parent', async (t) => {
    const { page, store, queue, go } = await openDashboard(t);
    await new FlowProducer({ store }).add(flowJob('root', 'work', leaves(1)));

    await go('queues/parts/jobs/leaf-0');
    await pressAndConfirm(page, 'Detach');
    await sees(page, 'Detached leaf-0 from root.');
    await panel(page, 'Flow').waitFor({ state: 'detached' });
    assert.equal(await button(page, 'Detach').count(), 0);
    assert.equal((await queue.getJob('root')).state, 'waiting');
  });

  test('does not take a job that a call found already there for a child', async (t) => {
    const { page, store, queue, work, go } = await openDashboard(t);
    await new Queue('labels', { store }).add('print', {}, { jobId: 'shared' });
    work((job) =>
      job.call('label', { queueName: 'labels', name: 'print', data: {}, opts: { jobId: 'shared' } }),
    );
    await queue.add('order', {}, { jobId: 'one' });

    await go('queues/work/jobs/one');
    await sees(panel(page, 'Waiting for'), '1 unfinished job');
  });

  test('shows called jobs as children, and closes a question on Back', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    work((job) => job.call('label', { queueName: 'labels', name: 'print', data: {} }));
    await queue.add('order', {}, { jobId: 'one' });

    await go('queues/work/jobs/one');
    await sees(panel(page, 'Waiting for'), '1 unfinished child');
    await link(page, 'print').click();
    await sees(page.getByRole('heading'), 'print');
    await button(page, 'Cancel job').click();
    await page.getByRole('dialog').getByText('That call will throw').waitFor();
    assert.equal(await page.getByText('Detach', { exact: true }).count(), 0);
    await page.goBack();
    await page.getByRole('dialog').waitFor({ state: 'detached' });
    await seesBadge(page, 'On children');
  });
});
