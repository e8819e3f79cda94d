// What the crew is told to do with one batch of the plan.
import { setTimeout as pause } from 'node:timers/promises';
import { damageRows } from './database.mjs';
import { addressOf, flatten } from './job-shape.mjs';

/** Repeats the writes without which a batch could not end. Those that the store still has change nothing. */
export async function sendAgain({ jobs, flow, inBulk, damages, workflows }, producer, database) {
  await producer.perform('add', { jobs, flow, inBulk });
  await Promise.all([
    damageRows(database, damages),
    ...workflows.map((workflow) => producer.perform('send', workflow)),
  ]);
}

export async function sendBatch(batch, producer, { observers }, database, evidence) {
  const { jobs, flow, inBulk, observed, cancels, damages, workflows, document, graph } = batch;
  const idsOf = (list) => list.map(({ opts }) => opts.jobId);
  await producer.perform('add', { jobs, flow, inBulk });
  evidence.acknowledged.push(...idsOf([...jobs, ...flatten(flow)]));
  evidence.observed.push(...observed.map(({ id }) => id));
  evidence.cancellable.push(...idsOf(cancels.flatMap(({ job }) => flatten(job))));
  evidence.fleeting.push(...idsOf(jobs.filter(({ name }) => name === 'fleeting')));
  evidence.damages.push(...damages);
  evidence.documents.push(document.key);
  await Promise.all([
    damageRows(database, damages),
    producer.perform('edit', document),
    // A graph is built in steps that rely on one another, which `sendAgain` could not make good after a loss.
    !database.failover && sendGraph(graph, producer, evidence),
    ...observers.map((observer) => observer.perform('follow', observed)),
    ...workflows.flatMap((workflow) => [
      producer.perform('send', workflow),
      ...observers.map((observer) => observer.perform('read', workflow)),
    ]),
    ...cancels.map(({ job, afterMs }) =>
      pause(afterMs).then(() => producer.perform('cancel', addressOf(job))),
    ),
  ]);
}

/** Resolves once the crowd's last dependant has run. */
export async function sendCrowd(crowd, producer, { observers }, evidence) {
  await sendGraph(crowd, producer, evidence);
  await observers[0].perform('follow', [addressOf(crowd.before.at(-1))]);
}

async function sendGraph({ sources, before, meanwhile }, producer, evidence) {
  const held = sources.map(({ job }) => job);
  await producer.perform('addLinked', held);
  await producer.perform('addLinked', before);
  async function letGo({ job, afterMs, isCancelled }) {
    await pause(afterMs);
    if (isCancelled) evidence.cancellable.push(job.opts.jobId);
    await producer.perform(isCancelled ? 'cancel' : 'promote', addressOf(job));
  }
  async function addLayers() {
    for (const { jobs, gapMs } of meanwhile) {
      await pause(gapMs);
      await producer.perform('addLinked', jobs);
    }
  }
  await Promise.all([...sources.map(letGo), addLayers()]);
  for (const { name, data, opts } of [...held, ...before, ...meanwhile.flatMap(({ jobs }) => jobs)])
    evidence.graphJobs.push({ id: opts.jobId, name, needs: data.needs });
}
