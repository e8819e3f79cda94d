import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Queue } from '@conveyor/core';
import { button, inChromium, link, openDashboard, sees } from './browser.mjs';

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
  });

  test('says how to turn events on', async (t) => {
    const { page, go } = await openDashboard(t, { events: false });
    await go('events');
    await sees(page, 'Events are off');
    await sees(page, 'CONVEYOR_EVENTS__ENABLED=true');
  });
});
