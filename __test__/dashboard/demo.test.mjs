import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { once } from '../support/signals.mjs';
import { inChromium, link, panel, seesBadge, visit } from './browser.mjs';

const DEMO = fileURLToPath(new URL('../../examples/dashboard.mjs', import.meta.url));

inChromium('dashboard: the demo', () => {
  test('prints an address that shows busy queues', async (t) => {
    const demo = spawn(process.execPath, [DEMO], { stdio: ['ignore', 'pipe', 'inherit'] });
    t.after(() => demo.kill());
    const [url] = (await once(createInterface(demo.stdout), 'line')).match(/http:\S+/);

    const { page, check } = await visit(t, url);
    await page.goto(url);
    await panel(page, 'Throughput')
      .getByText(/[1-9].* jobs\/s/)
      .waitFor();
    await link(page, 'videos').click();
    await page.getByRole('link', { name: 'transcode' }).first().click();
    await seesBadge(page, 'Active');
    check();
  });
});
