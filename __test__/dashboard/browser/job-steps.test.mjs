import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  assertAccessible,
  assertFits,
  button,
  inChromium,
  openDashboard,
  panel,
  pressAndConfirm,
  sees,
  seesBadge,
} from '../../support/browser.mjs';
import { aborted, channel, deferred, once, until } from '../../support/signals.mjs';

const step = (page, name) => panel(page, 'Steps').getByRole('listitem').filter({ hasText: name });
const output = (page) => panel(page, 'Output').locator('pre');
const seesOutput = (page, text) => until(async () => (await output(page).textContent()) === text);

inChromium('dashboard: steps and output', () => {
  test('names the throttle that a job waits at, and offers to promote only a sleep', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    const pass = (job) => job.throttle('api', { max: 1, duration: '1h' });
    work((job) => pass(job).then(() => Promise.all([pass(job), job.sleep('grace', '1h')])));
    await queue.add('ask', {}, { jobId: 'one' });
    await go('queues/work/jobs/one');

    const waits = panel(page, 'Waiting for');
    await waits.getByText('The end of the sleep “grace”').waitFor();
    await button(page, 'Promote').click();
    await sees(step(page, 'grace'), 'Completed');
    await seesBadge(page, 'Delayed');
    await sees(waits, 'Its turn at the throttle api');
    await sees(step(page, 'api').last(), 'throttle');
    assert.equal(await waits.getByRole('listitem').count(), 1);
    assert.equal(await button(page, 'Promote').count(), 0);
  });

  test('follows a job through a sleep and a message that it sends', async (t) => {
    const { page, queue, work, go } = await openDashboard(t, {
      browser: { viewport: { width: 390, height: 800 } },
    });
    work(async (job) => {
      await job.step('charge', () => ({ receipt: 'R-1' }));
      await job.sleep('grace', '1h');
      return job.waitFor('approval');
    });
    const job = await queue.add('order', {}, { jobId: 'one' });
    await go('queues/work/jobs/one');

    await panel(page, 'Waiting for').getByText('The end of the sleep “grace”').waitFor();
    await step(page, 'charge').locator('summary').click();
    await sees(step(page, 'charge'), '"R-1"');
    await button(page, 'Promote').click();
    await sees(step(page, 'grace'), 'Completed');
    await sees(step(page, 'approval'), 'Waiting');
    await button(page, 'Send approval').waitFor();
    await assertFits(page);
    await assertAccessible(page);

    await button(page, 'Send approval').click();
    await page.getByLabel('Value').fill('{"by": "Ada"}');
    await button(page, 'Send').click();
    assert.deepEqual(await job.waitUntilFinished(), { by: 'Ada' });
    await sees(step(page, 'approval'), 'Completed');
    assert.match(
      await panel(page, 'Attempts').locator('summary').textContent(),
      /^Attempt 1Completed3 runs$/,
    );
  });

  test("shows a step's scope and key, a wait that timed out or lost, and a job that waits to be undone", async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    work(async (job) => {
      await job.step('charge', () => {}, { key: 7, undo: () => {} });
      await job.race('round', {
        one: () => job.waitFor('reply'),
        other: () => job.waitFor('veto', { timeout: 0 }),
      });
      await job.waitFor('packed');
    });
    const job = await queue.add('order', {}, { jobId: 'one' });
    await go('queues/work/jobs/one');
    await sees(step(page, 'packed'), 'Waiting');
    await sees(step(page, 'charge [7]'), 'Completed');
    await sees(step(page, 'reply'), 'Stopped');
    await sees(step(page, 'veto'), 'Timed out');
    await queue.pause();
    await job.cancel();
    await seesBadge(page, 'Undoing');
  });

  test('sends no message for a wait that has ended while it was typed', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    work(async (job) => {
      await job.waitFor('approval');
      await job.sleep('pause', '1h');
      await job.waitFor('approval');
    });
    const job = await queue.add('order', {}, { jobId: 'one' });
    await go('queues/work/jobs/one');
    await button(page, 'Send approval').click();
    await job.send('approval');
    await sees(page, 'pause');
    await button(page, 'Send').click();
    await sees(
      page,
      'This wait for “approval” has already been answered, or has ended. This message was not sent.',
    );
  });

  test('shows the latest of many steps, and retries after them or from the start', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    let firstSteps = 0;
    const worker = work(async (job) => {
      await job.step('opening', () => firstSteps++);
      for (let index = 0; index < 60; index++) await job.step('page', () => index);
      await job.step('upload', () => Promise.reject(new Error('disk full')), { attempts: 2 });
    });
    worker.on('failed', () => {});
    await Promise.all([once(worker, 'failed'), queue.add('export', {}, { jobId: 'one' })]);
    await go('queues/work/jobs/one');

    await sees(step(page, 'upload'), 'Error: disk full');
    await sees(step(page, 'upload'), '2 tries');
    assert.equal(await step(page, '').count(), 50);
    await button(page, 'Show 12 earlier').click();
    await step(page, 'opening').waitFor();

    await button(page, 'Retry').click();
    await sees(page, 'Attempt 2 failed');
    assert.equal(firstSteps, 1);
    await pressAndConfirm(page, 'Retry from start');
    await sees(page, 'Attempt 3 failed');
    assert.equal(firstSteps, 2);
  });

  test('shows output as it is written, once, through a reset and an outage', async (t) => {
    const { page, queue, work, proxy, go } = await openDashboard(t, { prefix: '/ops' });
    const orders = channel();
    work(async (job) => {
      await job.step('fetch', () => job.write('kept\n'));
      for (let order = await orders.take(); order !== 'end'; order = await orders.take()) {
        if (order === 'fail') throw new Error('again');
        await job.write(order);
      }
    });
    await queue.add('build', {}, { jobId: 'one', attempts: 2 });
    await go('queues/work/jobs/one');

    orders.put('with');
    await seesOutput(page, 'kept\nwith');
    orders.put('drawn');
    await seesOutput(page, 'kept\nwithdrawn');
    orders.put('fail');
    orders.put('anew');
    await seesOutput(page, 'kept\nanew');
    await page.getByText('what it had written was withdrawn').waitFor();

    await sees(page, 'Following');
    proxy.cut();
    await page.getByText('Following').waitFor({ state: 'detached' });
    orders.put({ rows: 3 });
    orders.put('end');
    proxy.mend();
    await seesBadge(page, 'Completed');
    await seesOutput(page, 'kept\nanew\n{"rows":3}\n');
  });

  test('keeps only the end of a long output, and holds still for a reader who has scrolled up', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    const lines = Array.from({ length: 3000 }, (_, index) => `${index} ${'x'.repeat(200)}\n`);
    const goOn = deferred();
    work(async (job, signal) => {
      for (const line of lines) await job.write(line);
      await goOn.promise;
      await job.write('the end');
      await aborted(signal);
    });
    await queue.add('build', {}, { jobId: 'one' });
    await go('queues/work/jobs/one');
    await seesOutput(page, lines.join('').slice(-100_000));
    await sees(page, 'The last 100,000 characters are shown.');

    const box = panel(page, 'Output').locator('.code');
    assert.ok(await box.evaluate((box) => box.scrollTop > box.scrollHeight / 2));
    await box.evaluate(
      (box) =>
        new Promise((resolve) => {
          box.onscroll = () => box.scrollTop === 0 && resolve();
          box.scrollTop = 0;
        }),
    );
    const nextCursor = async () => (await page.waitForRequest(/output$/)).headers()['last-event-id'];
    const before = await nextCursor();
    goOn.resolve();
    await until(async () => (await nextCursor()) !== before);
    assert.equal(await output(page).textContent(), lines.join('').slice(-100_000));
    await box.press('End');
    await seesOutput(page, `${lines.join('')}the end`.slice(-100_000));
  });

  test('asks before it reads on through a huge output', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    const goOn = deferred();
    work(async (job) => {
      for (let count = 0; count < 33; count++) await job.write(`${'word '.repeat(199_000)}\n`);
      await goOn.promise;
      await job.write('the end');
    });
    await queue.add('dump', {}, { jobId: 'one' });
    await go('queues/work/jobs/one');
    await sees(page, 'The output is long, so reading has stopped here.');
    goOn.resolve();
    await button(page, 'Read on').click();
    await until(async () => (await output(page).textContent()).endsWith('the end'));
  });
});
