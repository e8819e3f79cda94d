// What workloads and scenarios are made of. `system` is an adapter from systems.mjs.
import { setTimeout as sleep } from 'node:timers/promises';

/** About 100 bytes of JSON. */
export const payload = (n) => ({
  n,
  to: `user${n}@example.com`,
  subject: 'Your receipt',
  locale: 'en-GB',
  amount: 1999,
});

export const range = (from, count) => Array.from({ length: count }, (_, i) => from + i);

const quantile = (values, q) => values.toSorted((a, b) => a - b)[Math.floor(values.length * q)];
export const median = (values) => quantile(values, 0.5);

/** Milliseconds on a clock that all processes of the machine share. */
export const sharedNow = () => Number(process.hrtime.bigint()) / 1e6;

export const scaled = ({ scale }, count) => Math.ceil(count * scale);

export async function milliseconds(run) {
  const start = performance.now();
  await run();
  return performance.now() - start;
}

export const perSecond = async (count, run) => count / ((await milliseconds(run)) / 1000);

/** By how many percent `rate` falls short of `baseline`. */
export const percentSlower = (rate, baseline) => (1 - rate / baseline) * 100;

export function residentMegabytes() {
  globalThis.gc();
  return process.memoryUsage.rss() / 1e6;
}

export async function fill(system, count, make = payload) {
  for (let n = 0; n < count; n += 1000) await system.addBulk(range(n, Math.min(1000, count - n)).map(make));
}

/** Adds to Conveyor `count` jobs that have these options, and this name. */
export function fillWith({ queue }, count, opts, name = 'job') {
  const addBulk = (list) => queue.addBulk(list.map((data) => ({ name, data, opts })));
  return fill({ addBulk }, count);
}

/** Conveyor's and BullMQ's flows have one shape. */
export function flowOf(root, children) {
  const node = (data) => ({ name: 'job', queueName: 'bench', data, opts: { removeOnComplete: true } });
  return { ...node(root), children: children.map(node) };
}

/** Adds `count` jobs as parents of nine children. */
export async function fillWithFlows(system, count) {
  for (let n = 0; n < count; n += 10)
    await system.addFlow(payload(n), range(n + 1, Math.min(9, count - n - 1)).map(payload));
}

/** Adds `count` jobs to a thousand groups in turn. */
export const fillWithGroups = (system, count) =>
  fill({ addBulk: system.addGrouped }, count, (n) => ({ ...payload(n), group: `tenant-${n % 1000}` }));

/**
 * Jobs a second, timed to the end of a graceful stop so that recording the results counts.
 * `work(handle)` starts a worker, and resolves with that stop.
 */
export async function drainBy(count, work) {
  const runs = new Uint8Array(count);
  const { promise: allRan, resolve } = Promise.withResolvers();
  let left = count;
  const rate = await perSecond(count, async () => {
    const stop = await work(({ n }) => {
      runs[n]++;
      if (--left === 0) resolve();
    });
    await allRan;
    await stop();
  });
  if (runs.some((times) => times !== 1)) throw new Error('a job did not run exactly once');
  return rate;
}

export const drain = (system, count, concurrency) =>
  drainBy(count, (handle) => system.work(concurrency, handle));

export async function fillAndDrain(system, count, concurrency = 100) {
  await fill(system, count);
  return drain(system, count, concurrency);
}

/** Collects what `measure(n)` gives, with pauses in which the queue falls idle. */
export async function sample(count, measure) {
  await sleep(300);
  const samples = [];
  for (let n = 0; n < count; n++) {
    samples.push(await measure(n));
    await sleep(3);
  }
  return samples;
}

/** Milliseconds from add to handler. */
export async function pickups(system, count) {
  let started;
  const stop = await system.work(1, () => started.resolve(performance.now()));
  const samples = await sample(count, async (n) => {
    const start = performance.now();
    started = Promise.withResolvers();
    await system.add(payload(n));
    return (await started.promise) - start;
  });
  await stop();
  return samples;
}

/** Milliseconds from add to result. */
export async function roundTrips(system, count) {
  await system.work(1, ({ n }) => n, { hasCallers: true });
  return sample(count, async (n) => {
    const start = performance.now();
    if ((await system.call(payload(n))) !== n) throw new Error('wrong result');
    return performance.now() - start;
  });
}

/** The median and the 99th percentile of some milliseconds, as figures. */
export const spread = (name, samples) => ({
  [`${name} median, ms`]: median(samples),
  [`${name} p99, ms`]: quantile(samples, 0.99),
});

/** The most children that a flow can have. One call on Redis takes 50,000 jobs, and the parent is one of them. */
export const mostChildren = ({ store }) => (store === 'redis' ? 49_999 : Infinity);
