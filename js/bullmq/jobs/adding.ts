// Stores new jobs, with numeric ids and BullMQ's kinds of deduplication.
import type * as Core from '@conveyor/core';
import { hasCode, refusals } from '../errors.js';
import type { QueueLink } from '../store/queue-link.js';
import { keyOf } from '../store/queue-names.js';
import type { JobsOptions } from '../types/job-options.js';
import { checkOptions, deduplicationOf, toNativeOptions } from './native-options.js';

export interface NewJob {
  name: string;
  data: unknown;
  opts: JobsOptions;
}

interface Entry {
  name: string;
  data: unknown;
  opts: Core.JobOptions & { jobId?: string };
  isNumbered: boolean;
}

/** Conveyor needs a name, and BullMQ stores missing data as an empty object. */
export function toNativeContent({ name, data }: { name: string; data?: unknown }): {
  name: string;
  data: unknown;
} {
  return {
    name: name === undefined || name === '' ? 'default' : String(name),
    data: data === undefined ? {} : data,
  };
}

/**
 * Adds the jobs in one commit, except as `insertWithLinks` says. Each resolves as the stored job, which for a duplicate
 * is the one that existed.
 */
export async function addJobs(link: QueueLink, jobs: NewJob[]): Promise<Core.Job[]> {
  let lastGiven: JobsOptions | undefined;
  let lastNative: Core.JobOptions | undefined;
  let isPlain = true;
  const entries = jobs.map((job): Entry => {
    const { name, data } = toNativeContent(job);
    // Jobs without options of their own share the queue's, which are checked and translated once.
    if (job.opts !== lastGiven || job.opts.sizeLimit) {
      checkOptions(job.name, data, job.opts);
      [lastGiven, lastNative] = [job.opts, toNativeOptions(job.opts)];
      isPlain &&= lastNative.deduplication === undefined && lastNative.parent === undefined;
    }
    return { name, data, opts: { ...lastNative }, isNumbered: lastNative?.jobId === undefined };
  });
  const replacing = isPlain ? undefined : holdersToReplace(link, entries);
  const [stored, replaced] = isPlain
    ? [await insert(link, entries)]
    : await Promise.all([insertWithLinks(link, entries), replacing]);
  const answers: Promise<void>[] = [];
  for (const [nth, job] of stored.entries()) {
    const earlier = replaced?.get(entries[nth]);
    if (job.deduplicated) answers.push(answerDuplicate(link, jobs[nth], entries[nth], job));
    else if (earlier) answers.push(announceDeduplication(link, job, earlier));
  }
  if (answers.length > 0) await Promise.all(answers);
  return stored;
}

/** The ids are read only for the event that names the replaced job. The add itself decides what it replaces. */
async function holdersToReplace(
  link: QueueLink,
  entries: Entry[],
): Promise<Map<Entry, string | null> | undefined> {
  const replacing = entries.filter(({ opts }) => opts.deduplication?.supersede);
  const holderOf = async (entry: Entry) =>
    [entry, await link.native.getKeyHolder(entry.opts.deduplication?.key as string)] as const;
  return new Map(await Promise.all(replacing.map(holderOf)));
}

async function insert(link: QueueLink, entries: Entry[]): Promise<Core.Job[]> {
  if (link.listenerStarting) await link.listenerStarting;
  let count = 0;
  for (const entry of entries) if (entry.isNumbered) count++;
  // Every add awaits here, even one that needs no number, so that concurrent adds keep their order.
  let number = await link.numbers.take(count);
  for (const entry of entries) if (entry.isNumbered) entry.opts.jobId = String(number++);
  const [only] = entries;
  const stored =
    entries.length === 1
      ? [await link.native.add(only.name, only.data, only.opts)]
      : await link.native.addBulk(entries.map(({ name, data, opts }) => ({ name, data, opts })));
  // A counter starts again when its queue is obliterated or its store loses data, while this process may still hold
  // older numbers. A job whose number is taken is no duplicate, so it gets another.
  const isNumberTaken = (nth: number) =>
    entries[nth].isNumbered && stored[nth].deduplicated && stored[nth].id === entries[nth].opts.jobId;
  const clashes = stored.some((job) => job.deduplicated) ? [...stored.keys()].filter(isNumberTaken) : [];
  if (clashes.length > 0) {
    const again = await insert(
      link,
      clashes.map((nth) => entries[nth]),
    );
    for (const [index, nth] of clashes.entries()) stored[nth] = again[index];
  }
  return stored;
}

/** Conveyor adds children in another kind of commit than jobs with a timed key, so a call that has both takes two. */
async function insertWithLinks(link: QueueLink, entries: Entry[]): Promise<Core.Job[]> {
  const children = entries.filter(({ opts }) => opts.parent !== undefined);
  const hasTimedKeys = entries.some(
    ({ opts }) => opts.deduplication?.window ?? opts.deduplication?.supersede,
  );
  const parents = children.map(({ opts }) => opts.parent as Core.JobAddress);
  if (children.length === 0 || !hasTimedKeys) return addingUnder(link, parents, () => insert(link, entries));
  const stored = await addingUnder(link, parents, () => insert(link, children));
  const others = await insert(
    link,
    entries.filter(({ opts }) => opts.parent === undefined),
  );
  let [child, other] = [0, 0];
  return entries.map(({ opts }) => (opts.parent === undefined ? others[other++] : stored[child++]));
}

/** Runs an add that gives children to these jobs. */
export async function addingUnder<Added>(
  link: QueueLink,
  parents: Core.JobAddress[],
  add: () => Promise<Added>,
): Promise<Added> {
  for (const { queueName, id } of parents) {
    const hold = link.sibling(queueName).held.get(id);
    if (hold) hold.mayHaveChildren = true;
  }
  try {
    return await add();
  } catch (error) {
    if (hasCode(error, 'job_not_found'))
      for (const parent of parents)
        if ((await link.store.getJob(parent.queueName, parent.id)) === null)
          throw refusals.noParent(keyOf(parent), 'addJob');
    const isUnderOther =
      hasCode(error, 'conflict') && (error as Error).message.includes("not that parent's child");
    throw isUnderOther ? refusals.otherParent(keyOf(parents[0]), 'addJob') : error;
  }
}

async function answerDuplicate(link: QueueLink, job: NewJob, entry: Entry, holder: Core.Job): Promise<void> {
  const [deduplication, ownId] = [deduplicationOf(job.opts), entry.opts.jobId];
  if (deduplication === undefined || holder.id === ownId)
    return link.announce('duplicated', { jobId: holder.id });
  // BullMQ says nothing of a job that was to replace another and came too late.
  if (deduplication.replace && !deduplication.keepLastIfActive) return;
  if (deduplication.keepLastIfActive && holder.state === 'active')
    await link.native.add(entry.name, entry.data, {
      ...entry.opts,
      deduplication: { key: String(deduplication.id), replace: true },
    });
  await announceDeduplication(link, holder, ownId);
}

function announceDeduplication(
  link: QueueLink,
  kept: Core.Job,
  droppedId: string | undefined,
): Promise<void> {
  return link.announce('deduplicated', {
    jobId: kept.id,
    deduplicationId: kept.deduplicationKey,
    deduplicatedJobId: droppedId,
  });
}
