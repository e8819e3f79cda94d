import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  assertAccessible,
  button,
  inChromium,
  link,
  openDashboard,
  panel,
  sees,
  seesBadge,
} from '../../support/browser.mjs';
import { deferred, once } from '../../support/signals.mjs';
import { dialog, fillIn, reads, runAll } from './actions.mjs';
import { testOnStores } from './stores.mjs';

const nothing = () => {};
const summary = (scope, name) =>
  scope.locator('summary').filter({ has: scope.page().getByText(name, { exact: true }) });
const step = (page, name) => summary(panel(page, 'Steps'), name).first();

/** The names in the panel of steps, each indented by its depth. */
const outline = (page) =>
  panel(page, 'Steps')
    .locator('summary .name')
    .evaluateAll((names) =>
      names.map(
        (name) => ' '.repeat(name.closest('ol').style.getPropertyValue('--depth')) + name.textContent,
      ),
    );

inChromium('dashboard: workflows', () => {
  testOnStores('nests steps under their scopes and races', async (t, openDashboard) => {
    const { page, queue, work, go } = await openDashboard(t);
    work(async (job) => {
      await job.map('items', [0, 1], () => job.step('pick', nothing).then(() => job.step('pack', nothing)));
      for (const _ of [0, 1]) await job.scope('round', () => job.step('ask', nothing));
      await job.scope('customer', () => job.step('bill', nothing), { key: 7 });
      await job.race('answer', {
        reply: () => job.waitFor('text'),
        patience: () => job.waitFor('veto', { timeout: 0 }),
      });
    });
    await (await queue.add('order', {}, { jobId: 'one' })).waitUntilFinished();
    await go('queues/work/jobs/one');

    await sees(step(page, 'answer'), 'race, won by patience');
    assert.deepEqual(await outline(page), [
      ...['items', ' #0', '  pick', '  pack', ' #1', '  pick', '  pack'],
      ...['round', ' ask', 'round', ' ask', 'customer [7]', ' bill'],
      ...['answer', ' reply', '  text', ' patience', '  veto'],
    ]);
    await sees(step(page, 'reply'), 'Lost');
    await sees(step(page, 'veto'), 'Timed out');
    await step(page, 'items').click();
    await step(page, 'pick').waitFor({ state: 'detached' });
  });

  testOnStores('follows a job that is undone, and names the undo that failed', async (t, openDashboard) => {
    const { page, queue, work, go } = await openDashboard(t);
    const released = deferred();
    work(async (job) => {
      await job.step('reserve', nothing, { undo: () => released.promise });
      await job.step('charge', nothing, {
        undo: () => Promise.reject(new Error('bank is down')),
        undoAttempts: 1,
      });
      await job.step('label', nothing, { undo: nothing });
      throw new Error('out of stock');
    }).on('failed', nothing);
    await queue.add('order', {}, { jobId: 'one' });
    await go('queues/work?tab=active');
    await sees(page.locator('.job-list'), 'out of stock');
    await link(page, 'order').click();

    await seesBadge(page, 'Undoing');
    await sees(step(page, 'reserve'), 'Undoing');
    await reads(page, '1 of 3 steps undone so far.');
    released.resolve();
    await seesBadge(page, 'Failed');
    await sees(page, '2 steps were undone: “label” and “reserve”.');
    await sees(page, '1 step was not undone, and is still in effect: “charge”.');
    await sees(step(page, 'label'), 'Undone');
    await sees(step(page, 'charge'), 'Undo failed');
    await sees(panel(page, 'Undos'), 'Error: bank is down');
    assert.deepEqual(await panel(page, 'Attempts').locator('summary strong').allTextContents(), [
      'Undoing',
      'Attempt 1',
    ]);

    await button(page, 'Retry').click();
    await reads(page, 'A retry cannot go past what was not undone: “charge”.');
  });

  test('says what differed at a replay stop, and what to do', async (t) => {
    const dashboard = await openDashboard(t);
    const { page, go } = dashboard;
    await runAll(dashboard, [{ name: 'mailing', data: {} }], async (job) => {
      await job.scope('users', () => job.step('load', nothing));
      for (const _ of [0, 1]) {
        await new Promise(setImmediate);
        await job.step('mail', nothing);
      }
    });
    await go('queues/work?tab=failed');
    await reads(page, 'Replay stop: Step "mail"');
    await link(page, 'mailing').click();
    const parts = panel(page, 'Replay stop').getByRole('definition');
    assert.match(
      await parts.nth(1).innerText(),
      /^Step "mail" is reached more than once.*swap their results\.$/,
    );
    assert.match(await parts.nth(2).innerText(), /^Give each a { key } of its own/);
    await step(page, 'load').waitFor();
    await assertAccessible(page);
  });

  testOnStores(
    'corrects a failed job’s data, and retries it from a chosen step',
    async (t, openDashboard) => {
      const { page, queue, work, go } = await openDashboard(t);
      const ran = [];
      const worker = work(async (job) => {
        await job.step('charge', () => ran.push('charge'));
        const address = await job.step('address', () => ran.push('address') && job.data.to);
        return job.step('ship', () => address || Promise.reject(new Error('no address')));
      });
      await Promise.all([once(worker, 'failed'), queue.add('order', { to: '' }, { jobId: 'one' })]);
      await go('queues/work/jobs/one');
      await button(page, 'Edit data').click();
      await fillIn(page, { Data: '{"to": "Oslo"}' }, 'Save');
      await reads(page, 'Retry it to run it with that data.');

      await step(page, 'address').click();
      await button(step(page, 'address').locator('..'), 'Retry from here').click();
      await sees(dialog(page), '1 step that has run will run again: “address”.');
      await button(dialog(page), 'Retry from here').click();
      await sees(panel(page, 'Result'), '"Oslo"');
      assert.deepEqual(ran, ['charge', 'address', 'address']);
    },
  );

  testOnStores(
    'leads to a failure three calls deep, and counts removed called children',
    async (t, openDashboard) => {
      const { page, queue, work, go } = await openDashboard(t);
      const call = (job, name, opts) => job.call(`call ${name}`, { name, data: {}, opts });
      await queue.add('stranger', {}, { jobId: 'shared' });
      work({
        root: async (job) => {
          await call(job, 'stranger', { jobId: 'shared' });
          await call(job, 'brief', { removeOnComplete: true });
          await call(job, 'first');
        },
        first: (job) => call(job, 'second'),
        second: (job) => call(job, 'third'),
        third: () => Promise.reject(new Error('bad page')),
        stranger: nothing,
        brief: nothing,
      }).on('failed', nothing);
      const root = await queue.add('root', {}, { jobId: 'one' });
      await assert.rejects(root.waitUntilFinished());
      await go('queues/work/jobs/one');

      await link(panel(page, 'Flow'), 'third').waitFor();
      await sees(page, '1 child has been removed or detached.');
      await link(step(page, 'call first').locator('..'), 'Open the called job').click();
      await seesBadge(page, 'first');
    },
  );

  testOnStores('shows how a job ended that was removed as it completed', async (t, openDashboard) => {
    const { page, queue, work, go } = await openDashboard(t);
    const goOn = deferred();
    work(async (job) => {
      await job.write('\u001b[32mgreen\u001b[0m\r\n10%\r50%');
      await job.log('\u001b[1mbold\u001b[0m');
      await job.step('pack', () => goOn.promise);
      await job.write('\r100%\n');
      return 'packed';
    });
    await queue.add('order', {}, { jobId: 'one', removeOnComplete: true });
    await go('queues/work/jobs/one');
    await sees(step(page, 'pack'), 'Running');
    await sees(panel(page, 'Output'), 'green 50%');
    goOn.resolve();

    await seesBadge(page, 'Removed');
    await seesBadge(page, 'Completed');
    await sees(panel(page, 'Result'), '"packed"');
    await sees(panel(page, 'Output'), 'green 100%');
    await sees(panel(page, 'Attempts'), 'bold');
    assert.equal(await page.getByText('Running', { exact: true }).count(), 0);
  });
});
