import assert from 'node:assert/strict';
import { test } from 'node:test';
import { FlowProducer, Queue } from '@conveyor/core';
import {
  assertAccessible,
  assertFits,
  button,
  inChromium,
  link,
  manyJobs,
  openDashboard,
  panel,
  pressAndConfirm,
  refresh,
  sees,
  seesBadge,
} from '../../support/browser.mjs';
import { testOnStores } from './stores.mjs';

const MARKUP = '<img src="/probe" onerror="alert(1)"><b>a/b?%2F</b>';

const graph = (page) => panel(page, 'Graph');
const node = (page, name) =>
  graph(page)
    .getByRole('link')
    .filter({ has: page.getByText(name, { exact: true }) });
const add = (queue, name, ...dependsOn) => queue.add(name, {}, { jobId: name, dependsOn });

inChromium("dashboard: a job's graph", () => {
  testOnStores(
    'draws dependencies to the left and dependants to the right, and follows their states',
    async (t, openDashboard) => {
      const { page, store, queue, go } = await openDashboard(t);
      const source = await add(new Queue('sources', { store }), MARKUP);
      const merge = await add(queue, 'merge', source);
      await add(queue, 'send', merge, source);

      await go('queues/work/jobs/merge');
      await sees(graph(page).locator('[aria-current=page]'), 'merge');
      await sees(node(page, MARKUP), 'sources');
      await sees(graph(page), `Comes after ${MARKUP}.`);
      const [left, middle, right] = await Promise.all(
        [MARKUP, 'merge', 'send'].map((name) => node(page, name).boundingBox()),
      );
      assert.ok(left.x + left.width < middle.x && middle.x + middle.width < right.x);
      assert.equal(await graph(page).getByText('Some jobs are left out').count(), 0);
      assert.equal(await panel(page, 'Flow').count(), 0);
      await assertAccessible(page);

      await node(page, MARKUP).focus();
      await source.moveToFailed('boom');
      await sees(node(page, 'send'), 'Failed');
      for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
      await sees(graph(page).locator('[aria-current=page]'), 'send');
      assert.equal(await graph(page).locator('svg > path').count(), 3);
    },
  );

  test('scrolls a large graph to the job on a phone, and says that it is partial', async (t) => {
    const { page, queue, go } = await openDashboard(t, {
      browser: { viewport: { width: 360, height: 740 } },
    });
    const sum = await add(queue, 'sum', ...(await queue.addBulk(manyJobs(30))));
    await add(queue, 'w'.repeat(250), sum);

    await go('queues/work/jobs/sum');
    await graph(page).getByText('Some jobs are left out').waitFor();
    await sees(panel(page, 'Waiting for'), '30 unfinished dependencies');
    await assertFits(page);
    const [frame, own] = [await page.locator('.graph').boundingBox(), await node(page, 'sum').boundingBox()];
    assert.ok(own.x >= frame.x && own.x + own.width <= frame.x + frame.width);
    assert.ok(own.y >= frame.y && own.y + own.height <= frame.y + frame.height);
    await assertAccessible(page);
  });

  test('leaves a plain flow to its tree, until the job gains a dependant', async (t) => {
    const { page, store, queue, go } = await openDashboard(t);
    const root = await add(queue, 'root');
    await new FlowProducer({ store }).add({
      name: 'late',
      queueName: 'work',
      data: {},
      opts: { parent: root },
    });

    await go('queues/work/jobs/root');
    await link(panel(page, 'Flow'), 'late').waitFor();
    await sees(panel(page, 'Waiting for'), '1 unfinished child');
    assert.equal(await graph(page).count(), 0);

    await add(queue, 'report', root);
    await refresh(page);
    await node(page, 'report').waitFor();
    assert.equal(await graph(page).locator('[data-kind=child]').count(), 1);
  });

  test('says what a cancel does to dependencies and dependants, and why a retry is refused', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    const source = await add(queue, 'source');
    const merge = await queue.add('merge', {}, { jobId: 'merge', dependsOn: [source], delay: '1h' });
    await add(queue, 'send', merge);
    await queue.add('tidy', {}, { dependsOn: [merge], failParentOnChildFailure: 'ignore' });

    await go('queues/work/jobs/merge');
    await sees(panel(page, 'Waiting for'), '1 unfinished dependency');
    await panel(page, 'Waiting for').getByText('The end of its delay').waitFor();
    await button(page, 'Cancel job').click();
    const dialog = page.getByRole('dialog');
    await sees(dialog, '“merge” will not run. Its dependencies are left alone.');
    await dialog.getByText('1 dependant will fail as a result.').waitFor();
    await dialog.getByText('1 dependant will run without its result.').waitFor();
    await button(page, 'Go back').click();

    await node(page, 'source').click();
    await seesBadge(page, 'Waiting');
    await pressAndConfirm(page, 'Cancel job');
    await seesBadge(page, 'Cancelled');
    await node(page, 'merge').click();
    await seesBadge(page, 'Failed');
    await button(page, 'Retry').click();
    await page.getByText(/^Retry failed\. .*1 of its dependencies have failed/).waitFor();
  });
});
