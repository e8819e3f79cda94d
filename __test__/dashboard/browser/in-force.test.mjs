import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  assertAccessible,
  button,
  inChromium,
  link,
  manyJobs,
  openDashboard,
  panel,
  refresh,
  sees,
  seesBadge,
} from '../../support/browser.mjs';
import { until } from '../../support/signals.mjs';
import { dialog, fillIn, reads, runAll } from './actions.mjs';
import { testOnStores } from './stores.mjs';

const row = (page, name) => page.getByRole('row').filter({ has: link(page, name) });
const listed = (page) => page.locator('tbody a.name').allTextContents();

inChromium('dashboard: what is in force', () => {
  testOnStores('refuses or explains a pause that would have no effect', async (t, openDashboard) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.add('mail', {}, { group: { id: 'acme' } });
    await go('queues/work?tab=settings');
    await button(page, 'Add a pause').click();
    for (const [Group, For, problem] of [
      ['acme', '60', 'For: “60” will not do.'],
      ['acme', '0s', 'For: “0s” will not do.'],
      ['  ', '', 'Group has only spaces.'],
    ]) {
      await fillIn(page, { Group, For }, 'Pause');
      await reads(dialog(page), problem);
    }
    await fillIn(page, { Group: 'acme ' }, 'Pause');
    await sees(page, 'Paused the group acme.');
    assert.deepEqual([await queue.isPaused({ group: 'acme' }), await queue.isPaused()], [true, false]);

    await button(page, 'Add a pause').click();
    await fillIn(page, { Group: 'acme', For: '1m' }, 'Pause');
    await reads(dialog(page), 'a pause of the group acme already lasts until it is resumed.');

    await go('queues/work');
    await reads(page.getByRole('alert'), '1 group is paused, so its jobs keep waiting.');
    await go();
    await sees(row(page, 'work'), '1 group paused');
  });

  testOnStores('says that a worker is paused', async (t, openDashboard) => {
    const { page, store, queue, work, go } = await openDashboard(t);
    const worker = work(() => {});
    await until(async () => (await store.listWorkers()).length === 1);
    await worker.pause();
    await queue.add('mail', {}, { jobId: 'one' });
    await go('workers');
    await sees(page, '1 worker on 1 host, 1 paused');
    await sees(row(page, 'work'), 'Paused');
    await go('queues/work');
    await reads(page, 'every worker of this queue is paused');
    await link(page, 'mail').click();
    await sees(page, 'A worker: each that would take this job is paused');
  });

  test('holds rows still under the pointer, so that a click pauses the group it was meant for', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    const [first] = await queue.addBulk(
      ['acme', 'beta', 'zeta'].map((id) => ({ name: id, data: {}, opts: { group: { id } } })),
    );
    await go('queues/work?tab=groups');
    await button(page, 'Pause beta').hover();
    await first.remove();
    await refresh(page);
    await page.getByTitle('This has left the list').waitFor();
    await page.mouse.down();
    await page.mouse.up();
    await sees(page, 'Paused the group beta.');
    assert.equal(await queue.isPaused({ group: 'zeta' }), false);
    await assertAccessible(page);

    await page.mouse.move(0, 0);
    await link(page, 'acme').waitFor({ state: 'detached' });
  });

  testOnStores('searches all the groups', async (t, openDashboard) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.addBulk(
      manyJobs(520, (index) => ({ opts: { group: { id: index ? `a-${index}` : 'the-Zeta' } } })),
    );
    await go('queues/work?tab=groups');
    await page.getByLabel('Search groups').fill('zeta');
    await link(page, 'the-Zeta').waitFor();
    assert.deepEqual(await listed(page), ['the-Zeta']);
  });

  testOnStores(
    'puts the most frequent error first, however many others came before it',
    async (t, openDashboard) => {
      const dashboard = await openDashboard(t);
      const { page, go } = dashboard;
      const jobs = manyJobs(60, (index) => ({ data: index < 25 ? `Error ${index}` : 'Database is down' }));
      await runAll(dashboard, jobs, (job) => Promise.reject(new Error(job.data)));
      await go('queues/work');
      await sees(panel(page, 'History'), 'Failed 60');
      const first = panel(page, 'Errors').locator('tbody tr').first();
      await sees(first.locator('[data-title=Attempts]'), '35');
      await sees(first, 'Database is down');
    },
  );

  test('names a setting that it refuses as the form does', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await go('queues/work?tab=settings');
    await button(page, 'Edit the limits').click();
    await fillIn(page, { 'Jobs at once': '0' }, 'Save');
    await sees(dialog(page), 'Jobs at once: “0” will not do. A whole number, 1 or more.');
    await fillIn(page, { 'Jobs at once': '', 'Rate of a group': '0 per 1m' }, 'Save');
    await reads(dialog(page), 'Rate of a group: “0 per 1m” will not do.');
    assert.deepEqual(await queue.getSettings(), {});
  });

  testOnStores('says that a mistyped queue does not exist', async (t, openDashboard) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.add('mail', {});
    await go('queues/worj');
    await sees(page, 'No such queue');
    assert.equal(await button(page, 'Pause').count(), 0);
    await link(page, 'work').click();
    await link(page, 'mail').waitFor();
  });

  test('keeps an error and the buttons of Add job in view on a phone, and trims its names', async (t) => {
    const viewport = { width: 360, height: 560 };
    const { page, queue, go } = await openDashboard(t, { browser: { viewport } });
    await go();
    await button(page, 'Add job').click();
    await fillIn(page, { Queue: 'work ', Name: ' mail', Options: '{"atempts": 3}' }, 'Add job');
    await dialog(page).getByRole('alert').waitFor();
    await dialog(page).evaluate((form) => form.scrollTo(0, 0));
    for (const part of [dialog(page).getByRole('alert'), button(dialog(page), 'Add job')]) {
      const { y, height } = await part.boundingBox();
      assert.ok(y >= 0 && y + height <= viewport.height, `${part} ends at ${y + height}`);
    }
    await fillIn(page, { Options: '' }, 'Add job');
    await seesBadge(page, 'mail');
    assert.deepEqual(
      (await queue.getJobs('waiting')).map(({ name }) => name),
      ['mail'],
    );
  });
});
