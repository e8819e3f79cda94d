// Measures the dashboard over a million jobs in PostgreSQL, at 5,000 events a second. Not part of `npm test`.
import { setTimeout as sleep } from 'node:timers/promises';
import { openStore, Queue, serveAdmin, Worker } from '@conveyor/core';
import { button, launch, link } from '../support/browser.mjs';
import { startPostgres } from '../support/postgres.mjs';

const JOBS = 1_000_000;
const BATCH = 20_000;
const JOBS_PER_SECOND = 2500; // Each gives two events: leased and completed.
const SECONDS_PER_PAGE = 15;

async function fill(url) {
  const store = await openStore(url);
  const queue = new Queue('load', { store });
  for (let added = 0; added < JOBS; added += BATCH) {
    await queue.addBulk(Array.from({ length: BATCH }, (_, i) => ({ name: 'job', data: { n: added + i } })));
  }
  await store.disconnect();
}

function drainSteadily(store) {
  let due = performance.now();
  const handler = () => {
    due = Math.max(due + 1000 / JOBS_PER_SECOND, performance.now() - 1000);
    return sleep(Math.max(0, due - performance.now()));
  };
  return new Worker('load', handler, { store, concurrency: 500 });
}

/** Runs in the page. The browser reports no task under 50 ms, and no input painted within 16 ms. */
function recordDelays() {
  globalThis.delays = { longtask: [], event: [] };
  for (const [type, durations] of Object.entries(globalThis.delays)) {
    new PerformanceObserver((list) =>
      durations.push(...list.getEntries().map((entry) => entry.duration)),
    ).observe({
      type,
      durationThreshold: 16,
    });
  }
}

/** Opens a page, then clicks on it once a second. */
async function measure(page, devtools, open) {
  const metric = async (name) =>
    (await devtools.send('Performance.getMetrics')).metrics.find((metric) => metric.name === name).value;
  const opening = performance.now();
  await open();
  const [opened, cpuBefore] = [performance.now(), await metric('ThreadTime')];
  await page.evaluate(() => Object.values(globalThis.delays).map((durations) => durations.splice(0)));
  for (let second = 0; second < SECONDS_PER_PAGE; second++) {
    await Promise.all([sleep(1000), button(page, /^Use the .* theme$/).click()]);
  }
  const delays = await page.evaluate(() => globalThis.delays);
  const cpuMs = ((await metric('ThreadTime')) - cpuBefore) * 1000;
  return {
    'opens in, ms': Math.round(opened - opening),
    'slowest input to paint, ms': Math.max(16, ...delays.event),
    'tasks over 50 ms': delays.longtask.length,
    'main thread, %': Math.round((cpuMs / (performance.now() - opened)) * 100),
    'heap, MB': Math.round((await metric('JSHeapUsedSize')) / 1e6),
  };
}

async function readTail(page) {
  const status = await page.locator('.tail-status').textContent();
  const count = (label) => Number(status.match(`([\\d,]+) ${label}`)?.[1].replaceAll(',', '') ?? 0);
  return { time: performance.now(), received: count('event'), dropped: count('dropped') };
}

const postgres = await startPostgres({ settings: { shared_buffers: '512MB' } });
await fill(postgres.url);

// Two nodes, so that the events travel through PostgreSQL.
const [serving, working] = await Promise.all(
  [1, 2].map(() => openStore(postgres.url, { events: { enabled: true } })),
);
const admin = await serveAdmin(serving, { listen: '127.0.0.1:0', allowUnauthenticated: true });
const browser = await launch();
const page = await browser.newPage();
const devtools = await page.context().newCDPSession(page);
await devtools.send('Performance.enable');
await page.addInitScript(recordDelays);
const countTimes = [];
page.on('requestfinished', (request) => {
  if (request.url().includes('/v1/overview')) countTimes.push(Math.round(request.timing().responseEnd));
});
drainSteadily(working);

let tailBefore;
const pages = {
  overview: () => page.goto(admin.url).then(() => link(page, 'load').waitFor()),
  queue: async () => {
    await page.locator('[data-title=Waiting] a').click();
    await link(page, 'job').first().waitFor();
  },
  events: async () => {
    await link(page.getByRole('banner'), 'Events').click();
    await link(page, 'job').first().waitFor();
    tailBefore = await readTail(page);
  },
};
const results = {};
for (const [name, open] of Object.entries(pages)) results[name] = await measure(page, devtools, open);
const tail = await readTail(page);

console.table(results);
const rate = ((tail.received - tailBefore.received) * 1000) / (tail.time - tailBefore.time);
console.log(`Tail: ${Math.round(rate)} events/s received, ${tail.dropped} dropped`);
countTimes.sort((a, b) => a - b);
console.log(
  `GET /v1/overview: median ${countTimes[countTimes.length >> 1]} ms, slowest ${countTimes.at(-1)} ms`,
);

await browser.close();
await admin.close();
await Promise.all([serving.disconnect(), working.disconnect()]);
await postgres.stop();
