import assert from 'node:assert/strict';
import { test } from 'node:test';
import { TestClock } from '@conveyor/core';
import {
  assertAccessible,
  button,
  inChromium,
  link,
  openDashboard,
  panel,
  refresh,
  sees,
  seesBadge,
} from '../../support/browser.mjs';
import { dialog, fillIn } from './actions.mjs';
import { testOnStores } from './stores.mjs';

const MARKUP = '<img src="/probe" onerror="alert(1)"><b>a/b?%2F</b>';

const row = (page, name) => page.getByRole('row').filter({ has: link(page, name) });

inChromium('dashboard: controlling a queue', () => {
  test('a double click pauses, however late its second half comes; so does a held key resume', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.add('mail', {});
    const changes = [];
    page.on(
      'request',
      (request) => request.method() === 'POST' && changes.push(request.url().split('/').at(-1)),
    );
    await go('queues/work');

    await button(page, 'Pause').click();
    await button(page, 'Resume').click({ trial: true });
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await page.keyboard.down('Enter');
    await button(page, 'Pause').click({ trial: true });
    await page.keyboard.down('Enter');
    await page.keyboard.up('Enter');

    await queue.pause({ jobName: 'mail' });
    await button(page, 'Resume these').click();
    await sees(page, 'Resumed mail.');
    assert.deepEqual(changes, ['pause', 'resume', 'resume?jobName=mail']);
    assert.deepEqual([await queue.isPaused(), await queue.isPaused({ jobName: 'mail' })], [false, false]);
  });

  test("shows a schedule's next run in its zone and the reader's, runs it now, and removes it", async (t) => {
    const clock = new TestClock(new Date('2030-06-01T00:00:00Z'));
    const { page, queue, go } = await openDashboard(t, { clock, browser: { timezoneId: 'Europe/Berlin' } });
    await queue.add('new-year', {}, { repeat: { cron: '0 0 1 1 *', tz: 'Asia/Tokyo' } });

    await go('queues/work?tab=schedules');
    await sees(page, 'Wed, Jan 1, 2031, 00:00 GMT+9 (Asia/Tokyo)');
    await sees(page, 'Tue, Dec 31, 2030, 16:00 GMT+1 (your time)');
    await assertAccessible(page);

    await button(page, 'Run now new-year').dblclick();
    await page.getByText('Added a run of new-year').waitFor();
    await button(page, 'Remove new-year').click();
    await button(dialog(page), 'Remove').click();
    await sees(page, 'No schedules');
    assert.deepEqual([await queue.count('waiting'), await queue.getSchedules()], [1, []]);
  });

  test('pauses and resumes a schedule, and tells a paused schedule from a finished one', async (t) => {
    const clock = new TestClock(new Date('2030-06-01T00:00:00Z'));
    const { page, queue, work, go } = await openDashboard(t, { clock });
    await queue.add('yearly', {}, { repeat: { cron: '0 0 1 1 *', key: MARKUP } });
    await queue.add('single', {}, { repeat: { cron: '0 0 1 1 6 * 2030' } });
    work(() => {});
    await clock.advance('2h');
    const isPaused = async () => (await queue.getSchedules()).find(({ key }) => key === MARKUP).paused;

    await go('queues/work?tab=schedules');
    await button(page, `Pause ${MARKUP}`).click();
    await sees(row(page, MARKUP), 'Paused');
    await sees(row(page, 'single'), 'Finished');
    assert.equal(await row(page, MARKUP).getByText('Finished').count(), 0);
    assert.equal(await isPaused(), true);
    await assertAccessible(page);

    await button(page, `Resume ${MARKUP}`).click();
    await row(page, MARKUP).locator('time').waitFor();
    assert.equal(await isPaused(), false);
  });

  test('keeps a strict order unless it is changed, and turns the event log on and off', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.configure({ group: { ordered: 'strict' } });
    await go('queues/work?tab=settings');
    const limits = panel(page, 'Limits');
    await sees(limits, 'Strict');

    await button(page, 'Edit the limits').click();
    await assertAccessible(page);
    await fillIn(page, { 'Jobs at once in a group': '1' }, 'Save');
    await sees(limits, '1');
    assert.deepEqual(await queue.getSettings(), { group: { concurrency: 1, ordered: 'strict' } });

    for (const [choice, ordered] of [
      ['Yes', true],
      ['Strict', 'strict'],
      ['No', undefined],
    ]) {
      await button(page, 'Edit the limits').click();
      await dialog(page).getByLabel('Groups run in order').selectOption(choice);
      await button(dialog(page), 'Save').click();
      await sees(limits.locator('dd').last(), ordered ? choice : 'Not set');
      assert.equal((await queue.getSettings()).group.ordered, ordered);
    }

    await button(page, 'Edit the event log').click();
    await fillIn(page, { 'Events to keep': '0' }, 'Save');
    await dialog(page).getByText('Events to keep: “0” will not do').waitFor();
    await fillIn(page, { 'Events to keep': '500' }, 'Save');
    await sees(panel(page, 'Event log'), '500');
    assert.deepEqual((await queue.getSettings()).eventLog, { count: 500 });
    await button(page, 'Edit the event log').click();
    await fillIn(page, { 'Events to keep': '' }, 'Save');
    await button(page, 'Save and delete').click();
    await sees(panel(page, 'Event log'), 'Not set');
    assert.equal((await queue.getSettings()).eventLog, undefined);
  });

  testOnStores(
    "edits and clears a group's own settings, and says what the server refuses",
    async (t, openDashboard) => {
      const { page, queue, go } = await openDashboard(t);
      await queue.add('mail', {}, { group: { id: 'acme' } });
      await queue.configureGroup('acme', { concurrency: 20, limiter: { max: 600, duration: '1m' } });
      await go('queues/work?tab=groups');
      await sees(row(page, 'acme'), '600 per 1m');
      await assertAccessible(page);

      await button(page, 'Edit the settings of acme').click();
      await queue.configureGroup('acme', { concurrency: 7 });
      await fillIn(page, { Weight: 'heavy' }, 'Save');
      await dialog(page).getByText('“heavy” will not do').waitFor();
      await fillIn(page, { Weight: '101' }, 'Save');
      await dialog(page).getByText('Weight: “101” will not do').waitFor();
      await fillIn(page, { Rate: '', Weight: '3' }, 'Save');
      await sees(row(page, 'acme'), 'Weight');
      assert.deepEqual(await queue.getGroupSettings('acme'), { concurrency: 7, weight: 3 });

      await button(page, 'Clear the settings of acme').click();
      await button(dialog(page), 'Clear').click();
      await sees(row(page, 'acme'), 'As the queue');
      assert.deepEqual(await queue.getGroupSettings('acme'), {});
    },
  );

  test('configures a group that is not listed, starting from the settings that it has', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await go('queues/work?tab=groups');
    await sees(page, 'No group has work, a pause or settings');

    await button(page, 'Configure a group').click();
    await fillIn(page, { Group: 'g'.repeat(256) }, 'Continue');
    await dialog(page).getByText('Invalid group').waitFor();
    await fillIn(page, { Group: MARKUP }, 'Continue');
    await sees(dialog(page), `Settings of ${MARKUP}`);
    await fillIn(page, { Rate: '5/s' }, 'Save');
    await sees(row(page, MARKUP), '5 per 1s');
    assert.deepEqual(await queue.getGroupSettings(MARKUP), { limiter: { max: 5, duration: 1000 } });

    await button(page, 'Configure a group').click();
    await fillIn(page, { Group: MARKUP }, 'Continue');
    assert.equal(await dialog(page).getByLabel('Rate').inputValue(), '5 per 1s');
    await fillIn(page, { Rate: '' }, 'Save');
    await sees(page, 'No group has work, a pause or settings');
  });

  test("keeps a group's form open when the group leaves the list", async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await queue.pause({ group: 'acme' });
    await go('queues/work?tab=groups');
    await button(page, 'Edit the settings of acme').click();
    await dialog(page).getByLabel('Jobs at once').fill('4');

    await queue.resume({ group: 'acme' });
    await refresh(page);
    await sees(page, 'No group has work, a pause or settings');
    await button(dialog(page), 'Save').click();
    await sees(row(page, 'acme'), '4');
  });

  testOnStores('lists groups with their counts, and pauses and resumes them', async (t, openDashboard) => {
    const { page, queue, go } = await openDashboard(t);
    for (const id of ['acme', 'acme', 'zeta']) await queue.add(`for-${id}`, {}, { group: { id } });
    await queue.pause({ group: 'zeta', for: '2h' });

    await go('queues/work?tab=groups');
    await page.getByText(/^Paused, resumes in/).waitFor();
    await assertAccessible(page);
    await button(page, 'Pause acme').click();
    await button(page, 'Resume zeta').click();
    await button(page, 'Pause zeta').waitFor();
    assert.deepEqual([await queue.isPaused({ group: 'acme' }), await queue.isPaused()], [true, false]);

    await link(page, '2').click();
    await sees(page, '2 jobs match');
  });

  testOnStores(
    'edits settings, changing only what was edited, and says what it refuses',
    async (t, openDashboard) => {
      const { page, store, queue, go } = await openDashboard(t);
      await queue.configure({ maxGlobalConcurrency: 5, group: { limiter: { max: 1, duration: 1500 } } });
      await go('queues/work?tab=settings');
      await sees(page, '1 per 1500ms');
      await assertAccessible(page);

      await button(page, 'Edit the limits').click();
      await queue.configure({ maxGlobalConcurrency: 7 });
      await dialog(page).getByLabel('Groups run in order').selectOption('Yes');
      await fillIn(page, { Rate: '100/m', 'Rate of a group': '' }, 'Save');
      await sees(panel(page, 'Limits'), '100 per 1m');
      assert.deepEqual(await queue.getSettings(), {
        maxGlobalConcurrency: 7,
        limiter: { max: 100, duration: 60_000 },
        group: { ordered: true },
      });

      await button(page, 'Edit the retention').click();
      await fillIn(page, { 'Keep failed jobs for': '7' }, 'Save');
      await dialog(page).getByText('“7” will not do').waitFor();
      await assertAccessible(page);
      await fillIn(page, { 'Keep failed jobs for': '7 parsecs' }, 'Save');
      await dialog(page).getByText('“7 parsecs” will not do').waitFor();
      await fillIn(page, { 'Keep failed jobs for': '7 days' }, 'Save');
      await sees(panel(page, 'Retention'), '7d');

      await button(page, 'Edit the default retention').click();
      await fillIn(page, { 'Completed jobs to keep': '1000' }, 'Save');
      await sees(panel(page, 'Default retention'), '1000');
      assert.deepEqual(await store.getSettings(), { retention: { completed: { count: 1000 } } });
    },
  );

  test('pauses a name for a while, and resumes it', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await go('queues/work?tab=settings');
    await button(page, 'Add a pause').click();
    await fillIn(page, { 'Job name': 'mail', For: '2h' }, 'Pause');
    await panel(page, 'Pauses').locator('time').waitFor();
    assert.equal(await queue.isPaused({ jobName: 'mail' }), true);
    await button(page, 'Resume the jobs named mail').click();
    await sees(page, 'Nothing is paused.');
  });

  test('adds a job with its data as typed, once, and says when it was there already', async (t) => {
    const { page, queue, base, go } = await openDashboard(t);
    await go();
    await button(page, 'Add job').click();
    await fillIn(page, { Queue: 'work', Name: 'mail', Data: '{"id": 1,}' }, 'Add job');
    await dialog(page).getByText('is not JSON').waitFor();
    await assertAccessible(page);
    await dialog(page).getByLabel('Data').fill('{ "id": 9007199254740993, "to": "a / b" }');
    await button(dialog(page), 'Add job').dblclick();
    await seesBadge(page, 'mail');
    const stored = await (await fetch(`${base}v1/queues/work/jobs`)).text();
    assert.deepEqual(stored.match(/"data":{.*?}/g), ['"data":{"id":9007199254740993,"to":"a / b"}']);

    await queue.add('first', {}, { jobId: 'one' });
    await go('queues/work');
    await button(page, 'Add job').click();
    await fillIn(page, { Name: 'second', Options: '{"jobId": "one"}' }, 'Add job');
    await page.getByText('Nothing was added').waitFor();
    await seesBadge(page, 'first');
  });
});
