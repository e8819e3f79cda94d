import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Queue } from '@conveyor/core';
import {
  assertAccessible,
  assertFits,
  button,
  inChromium,
  link,
  openDashboard,
  panel,
  sees,
} from '../../support/browser.mjs';
import { aborted, once } from '../../support/signals.mjs';
import { testOnStores } from './stores.mjs';

const names = (page) => page.locator('[data-title=Name]').allTextContents();

inChromium('dashboard: events', () => {
  test('filters by queue and type, and keeps the filters in its link', async (t) => {
    const { page, store, queue, go } = await openDashboard(t);
    await queue.add('before', {});
    await go('events?type=scheduled');
    await button(page, 'work').click();
    await page.waitForURL(/#\/events\?queue=work&type=scheduled$/);
    await page.reload();
    await sees(page, 'Streaming');

    await new Queue('other', { store }).add('other-queue', {}, { delay: '1h' });
    await queue.add('other-type', {});
    await queue.add('wanted', {}, { delay: '1h' });
    await link(page, 'wanted').waitFor();
    assert.deepEqual(await names(page), ['wanted']);
  });

  test('holds still while paused, then shows only the newest of a burst', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await go('events');
    await sees(page, 'Streaming');
    await queue.add('first', {});
    await link(page, 'first').focus();
    await sees(page, 'Paused');

    await queue.addBulk(Array.from({ length: 500 }, (_, index) => ({ name: `burst-${index}`, data: {} })));
    await sees(page, '501 events');
    assert.deepEqual(await names(page), ['first']);

    await button(page, 'Resume').click();
    await link(page, 'burst-499').waitFor();
    assert.deepEqual(
      await names(page),
      Array.from({ length: 100 }, (_, age) => `burst-${499 - age}`),
    );
  });

  test('counts what the server dropped', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await go('events');
    await sees(page, 'Streaming');
    await queue.addBulk(Array.from({ length: 50_000 }, () => ({ name: 'flood', data: {} })));
    await page.getByText(/^[\d,]+ dropped$/).waitFor();
    await page
      .getByRole('row', { name: /^The server dropped [\d,]+ events here/ })
      .first()
      .waitFor();
  });

  test('holds still under the pointer', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await go('events');
    await sees(page, 'Streaming');
    await queue.add('first', {});
    await link(page, 'first').hover();
    await sees(page, 'Paused');
    await queue.add('second', {});
    await sees(page, '2 events');
    assert.deepEqual(await names(page), ['first']);

    await page.mouse.move(0, 0);
    await link(page, 'second').waitFor();
    await button(page, 'Clear').press('Enter');
    await sees(page, 'Waiting for events');
  });

  test('applies filters in any letter case, and says what it cannot apply', async (t) => {
    const { page, store, queue, go } = await openDashboard(t);
    for (let index = 0; index < 12; index++) await new Queue(`other-${index}`, { store }).add('before', {});
    await queue.add('before', {});
    await go('events?type=Scheduled&type=exploded&queue=Nowhere');
    await page.getByText('No queue is named “Nowhere” so far. There is no event “exploded”').waitFor();
    for (const [label, text] of [
      ['Add a queue', 'WORK'],
      ['Name, id or error', 'wANT'],
    ]) {
      await page.getByLabel(label).fill(text);
      await page.getByLabel(label).press('Enter');
      await page.waitForURL(new RegExp(text));
    }
    await page.reload();
    await page.getByRole('button', { name: 'work', pressed: true }).waitFor();
    await sees(page, 'Streaming');

    await new Queue('other-0', { store }).add('wanted-elsewhere', {}, { delay: '1h' });
    await queue.add('wanted-at-once', {});
    await queue.add('other-name', {}, { delay: '1h' });
    await queue.add('Wanted', {}, { delay: '1h' });
    await link(page, 'Wanted').waitFor();
    assert.deepEqual(await names(page), ['Wanted']);
  });

  test('says when the stream is broken, and marks the gap', async (t) => {
    const browser = { viewport: { width: 390, height: 800 } };
    const { page, queue, proxy, go } = await openDashboard(t, { prefix: '/ops', browser });
    await go('events');
    await sees(page, 'Streaming');
    await queue.add('before', {});
    await link(page, 'before').waitFor();

    proxy.cut();
    await page.getByText('The event stream is broken').waitFor();
    await queue.add('missed', {});
    proxy.mend();
    await sees(page, '1 break');
    await queue.add('after', {});
    await link(page, 'after').waitFor();
    const rows = await page.locator('tbody tr').allTextContents();
    assert.match(rows.join(), /after.*The stream was broken from.*before/);
    assert.deepEqual(await names(page), ['after', 'before']);
    await assertFits(page);
    await assertAccessible(page);
  });

  test('does not claim to stream while only the stream is answered', async (t) => {
    const { page, go } = await openDashboard(t);
    await go('events');
    await sees(page, 'Streaming');
    await page.route(/\/v1\/(?!events)/, (route) => route.abort());
    await sees(panel(page, 'Live tail'), 'No answer');
    await page.unrouteAll();
    await page.getByRole('row', { name: 'Events of that time may be missing.' }).waitFor();
  });

  test('gives up a stream that has gone silent, also with no shared worker', async (t) => {
    const { page, queue, go } = await openDashboard(t);
    await page.addInitScript(() => delete globalThis.SharedWorker);
    await page.clock.install();
    await go('events');
    await sees(page, 'Streaming');
    await page.clock.fastForward(40_000);
    await sees(page, '1 break');
    await queue.add('after', {});
    await link(page, 'after').waitFor();
  });

  test('does not show a job that was stopped as one that failed', async (t) => {
    const { page, queue, work, go } = await openDashboard(t);
    await go('events?type=archived');
    await sees(page, 'Streaming');
    const worker = work((_job, signal) => aborted(signal));
    const [, job] = await Promise.all([once(worker, 'active'), queue.add('stopped', {})]);
    await job.cancel();
    await sees(page.getByRole('row'), 'Cancelled');
    assert.equal(await page.locator('tbody :is([data-tone=red], .problem)').count(), 0);
  });

  testOnStores(
    'lists a job that was cancelled in mid-run as canceled, and keeps its row on Back',
    async (t, openDashboard) => {
      const { page, queue, work, go } = await openDashboard(t);
      await go('events?type=canceled');
      await sees(page, 'Streaming');
      const worker = work((job, signal) =>
        job.name === 'failing' ? Promise.reject(new Error('no')) : aborted(signal),
      );
      await Promise.all([once(worker, 'failed'), queue.add('failing', {})]);
      const [, job] = await Promise.all([once(worker, 'active'), queue.add('stopped', {})]);
      await job.cancel();
      await link(page, 'stopped').click();
      await panel(page, 'Details').waitFor();
      await page.goBack();
      await page.getByText('This tail was closed from').waitFor();
      assert.deepEqual(await names(page), ['stopped']);
    },
  );

  test('says how to turn events on', async (t) => {
    const { page, go } = await openDashboard(t, { events: false });
    await go('events');
    await sees(page, 'Events are off');
    await sees(page, 'CONVEYOR_EVENTS__ENABLED=true');
  });
});
