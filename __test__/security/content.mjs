// Fills a store with a word in every kind of content, and reads all of that content back.
import assert from 'node:assert/strict';
import { FlowProducer, Queue, Worker } from '@conveyor/core';
import { until } from '../support/signals.mjs';

export const key = (id, byte = id.length) => ({ id, key: Buffer.alloc(32, byte).toString('base64') });
export const [OLD, NEW] = [key('old', 1), key('new', 2)];
export const withKeys = (...keys) => ({ logger: {}, events: { enabled: true }, encryption: { keys } });
export const CLEAR = { logger: {}, events: { enabled: true } };

/** Larger than what SQLite keeps in a row. */
const LARGE = 'x'.repeat(4_000);

const handlers = {
  async rich(job) {
    const { word } = job.data;
    await job.step('read', () => word);
    await job.step('write', () => Promise.reject(new Error(word))).catch(() => {});
    await Promise.all([job.log(word), job.write(word), job.updateProgress(5, word, { word })]);
    if (job.data.fails) throw new Error(`${word} was declined`);
    return { word, LARGE: job.data.LARGE };
  },
  async caller(job) {
    const { word } = await job.call('ask', { name: 'rich', data: job.data });
    return [word, await job.waitFor('approval')];
  },
};

export function startWorker(store) {
  const worker = new Worker('orders', handlers, { store, concurrency: 4 });
  worker.on('error', () => {});
  return worker;
}

/** The jobs' ids begin with `customer`, which is also their `meta.customer`. */
export async function fill(store, word, customer = 'one') {
  const queue = new Queue('orders', { store });
  await queue.configure({ eventLog: { count: 1000, details: true } });
  const [worker, meta] = [startWorker(store), { customer }];
  const opts = (id, more) => ({ jobId: `${customer}-${id}`, meta, ...more });
  const add = (id, data, more, name = 'rich') => queue.add(name, { word, ...data }, opts(id, more));
  const done = await add('done', { LARGE }, { onOutcome: { queueName: 'reports' } });
  const ran = [
    done,
    await add('failed', { fails: true }, { attempts: 2, deduplication: { hash: true } }),
    await add('removed', {}, { removeOnComplete: true }),
  ];
  await Promise.allSettled(ran.map((job) => job.waitUntilFinished()));
  const asleep = await add('asleep', {}, {}, 'caller');
  await until(async () => (await queue.getJob(asleep.id)).waitingFor.length > 0);
  await asleep.send('unread', word);
  await worker.close();

  await queue.add('later', { word }, opts('dependant', { dependsOn: [done] }));
  const child = (id) => ({
    name: 'part',
    queueName: 'parts',
    data: word,
    opts: { jobId: `${customer}-${id}` },
  });
  const flow = { name: 'whole', queueName: 'orders', data: { word }, opts: opts('parent') };
  const { children } = await new FlowProducer({ store }).add({ ...flow, children: [child('a'), child('b')] });
  await children[0].job.moveToFailed(new Error(word));
  await queue.cron('0 0 1 1 *', 'yearly', { word }, { meta, repeat: { key: `${customer}-yearly` } });
  await queue.publishEvent('own', { word });
  await until(async () => (await queue.getFailures()).some(({ error }) => error?.includes(word)));
  return queue;
}

export async function loggedEvents(queue) {
  const [events, end] = [[], await queue.getEventCursor()];
  for await (const event of queue.readEvents({ after: 'oldest' }))
    if (events.push(event) && event.cursor.startsWith(`${end}-`)) return events;
}

/** Every kind of content that `fill` has stored, by name. */
async function contentOf(store, customer) {
  const queue = new Queue('orders', { store });
  const [done, failed, asleep, parent, dependant] = await Promise.all(
    ['done', 'failed', 'asleep', 'parent', 'dependant'].map((id) => queue.getJob(`${customer}-${id}`)),
  );
  const [output, steps, events] = [[], await done.getSteps(), await loggedEvents(queue)];
  for await (const { value } of done.observe().output()) output.push(value);
  const ofType = (type) => events.filter((event) => event.event_type === type);
  return {
    ...{ data: done.data, result: done.returnvalue, logs: done.logs, output },
    ...{ progressMessage: done.progressMessage, progressDetails: done.progressDetails },
    ...{
      stepResult: steps[0].result,
      stepError: steps[1].error,
      callResult: (await asleep.getSteps())[0].result,
    },
    ...{ error: failed.failedReason, stack: failed.stacktrace, childError: parent.failedReason },
    dependencyResult: await dependant.getChildrenValues(),
    outcomeJob: await store.listJobs('reports', 'waiting'),
    schedules: await queue.getSchedules(),
    failures: await queue.getFailures(),
    eventErrors: ofType('archived').map((event) => event.last_error),
    eventResults: ofType('completed').map((event) => event.details),
    published: ofType('published'),
  };
}

export async function assertWhole(store, word, customer = 'one') {
  for (const [kind, content] of Object.entries(await contentOf(store, customer)))
    assert.ok(
      JSON.stringify(content).includes(word),
      `The ${kind} lacks the word: ${JSON.stringify(content)}`,
    );
}

/** Replays the workflow that `fill` has left asleep, which needs its steps and its inbox. */
export async function assertResumes(store, word, customer = 'one') {
  const [job, worker] = [
    await new Queue('orders', { store }).getJob(`${customer}-asleep`),
    startWorker(store),
  ];
  await job.send('approval', 'yes');
  assert.deepEqual(await job.waitUntilFinished(), [word, 'yes']);
  await worker.close();
}
