// Has BullMQ write jobs in every state, and reads what a program can see of a queue on either side.
import { HOUR } from '../../support/harness.mjs';

const TYPES = ['waiting', 'prioritized', 'delayed', 'waiting-children', 'completed', 'failed'];
const TOKEN = 'token';

/** Options that must mean the same on an imported job as on one that is added through our package. */
export const OPTIONS = [
  { attempts: 4, backoff: { type: 'exponential', delay: 500 }, keepLogs: 5 },
  { attempts: 2, backoff: 70, removeOnComplete: 10, removeOnFail: { age: 60, count: 3 } },
  { removeOnComplete: true, removeOnFail: false, stackTraceLimit: 2 },
  { priority: 3, attempts: 2, backoff: { type: 'custom' } },
  { lifo: true },
  { delay: 2 * HOUR },
  { deduplication: { id: 'simple' } },
  { deduplication: { id: 'throttled', ttl: HOUR } },
  { delay: 3 * HOUR, deduplication: { id: 'debounced', ttl: HOUR, extend: true, replace: true } },
];

export async function writeEveryState(make) {
  const [queue, worker] = [make.queue(), make.worker(null)];
  const take = (from = worker) => from.getNextJob(TOKEN, { block: false });
  const started = async (name, opts) =>
    (await queue.add(name, { name, big: '9007199254740993' }, opts)) && take();

  const done = await started('done');
  await done.log('first line');
  await done.log('second line');
  await done.updateProgress({ pages: 3 });
  await done.moveToCompleted({ sent: 'é\u0000' }, TOKEN, false);
  await (await started('broken')).moveToFailed(new Error('no route'), TOKEN);
  const retried = await started('retried', { attempts: 3, backoff: 5 * HOUR });
  await retried.updateProgress(40);
  await retried.moveToFailed(new Error('busy'), TOKEN);

  const [parts, partWorker] = [make.queue('parts'), make.worker(null, { queue: 'parts' })];
  const part = (name, opts) => ({ name, queueName: 'parts', opts: { jobId: name, ...opts } });
  const children = [
    part('kept'),
    part('removed', { removeOnComplete: true }),
    part('ignored', { ignoreDependencyOnFailure: true }),
    part('blocking'),
    { ...part('middle'), children: [part('pending', { priority: 1 })] },
  ];
  await make.flows().add({ name: 'parent', queueName: 'jobs', opts: { jobId: 'parent' }, children });
  for (const result of [1, 2]) await (await take(partWorker)).moveToCompleted(result, TOKEN, false);
  for (const reason of ['minor', 'major'])
    await (await take(partWorker)).moveToFailed(new Error(reason), TOKEN);
  await parts.pause();

  await queue.add('plain', null);
  for (const [nth, opts] of OPTIONS.entries())
    await queue.add(`options${nth}`, {}, { ...opts, jobId: `o${nth}` });
  await queue.setGlobalConcurrency(7);
  await queue.setGlobalRateLimit(50, 2000);
  await Promise.all([worker.close(), partWorker.close()]);
}

export async function viewOf(queue) {
  const describe = async (job) => {
    const { id, name, data, progress, returnvalue, attemptsMade, attemptsStarted, priority, parentKey } = job;
    const { timestamp, processedOn, finishedOn, failedReason, stacktrace } = job;
    return {
      ...{ id, name, data, progress, returnvalue, attemptsMade, attemptsStarted, priority, parentKey },
      ...{ timestamp, processedOn, finishedOn, failedReason, stacktrace: stacktrace ?? [] },
      logs: await queue.getJobLogs(id),
      values: await job.getChildrenValues(),
      ignored: await job.getIgnoredChildrenFailures(),
      children: await job.getDependenciesCount(),
    };
  };
  const view = {
    isPaused: await queue.isPaused(),
    limits: [await queue.getGlobalConcurrency(), await queue.getGlobalRateLimit()],
    keys: await Promise.all(
      ['simple', 'throttled', 'debounced'].map((id) => queue.getDeduplicationJobId(id)),
    ),
  };
  for (const type of TYPES) {
    view[type] = await Promise.all((await queue.getJobs(type, 0, -1, true)).map(describe));
    // The order of jobs that have ended in one millisecond is by chance.
    if (type === 'completed' || type === 'failed') view[type].sort((a, b) => a.id.localeCompare(b.id));
  }
  return view;
}
