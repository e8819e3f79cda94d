import assert from 'node:assert/strict';
import { test } from 'node:test';
import { button, inChromium, openDashboard, sees } from './browser.mjs';

const isDark = (page) =>
  page.evaluate(() => Number(getComputedStyle(document.documentElement).backgroundColor.match(/\d+/)) < 128);

inChromium('dashboard: appearance', () => {
  test("follows the system's theme until the user picks the other", async (t) => {
    const { page, go } = await openDashboard(t, { browser: { colorScheme: 'dark' } });
    await go();
    assert.equal(await isDark(page), true);
    await button(page, 'Use the light theme').click();
    await page.reload();
    await button(page, 'Use the dark theme').waitFor();
    assert.equal(await isDark(page), false);
  });

  test("every page fits a phone's width, also with the longest names", async (t) => {
    const viewport = { width: 360, height: 740 };
    const { page, queue, go } = await openDashboard(t, { browser: { viewport } });
    const long = 'w'.repeat(255);
    await queue.add(long, { long }, { jobId: long });
    await queue.pause({ jobName: long });

    for (const [route, text] of [
      ['', 'Throughput'],
      ['queues/work', 'Resume these'],
      [`queues/work/jobs/${long}`, 'Details'],
      [`queues/${long}`, 'No queue has this name'],
      [`events?queue=${long}`, 'Streaming'],
      ['queues/%E0%A4', 'Page not found'],
    ]) {
      await go(route);
      await sees(page, text);
      assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= viewport.width, route);
    }
  });
});
