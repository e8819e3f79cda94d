// Job schedulers and version 5's repeatable jobs. Both are Conveyor's schedules, whose runs have BullMQ's ids.
import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type * as Core from '@conveyor/core';
import { toNativeContent } from '../jobs/adding.js';
import { givenOptions } from '../jobs/job-fields.js';
import { checkOptions, durationOf, toNativeOptions } from '../jobs/native-options.js';
import { removeAsRead } from '../jobs/removal.js';
import type { QueueLink } from '../store/queue-link.js';
import type { JobSchedulerJson, RepeatableJob } from '../types/job-data.js';
import type { JobsOptions, RepeatOptions } from '../types/job-options.js';
import type { AdvancedRepeatOptions, RepeatStrategy } from '../types/options.js';

export interface Scheduler {
  key: string;
  name: string;
  data: unknown;
  opts: JobsOptions;
  repeat: RepeatOptions;
}

type Timing = Pick<Core.RepeatOptions, 'cron' | 'tz' | 'every' | 'startDate' | 'times'>;

function timeOf(date: Date | string | number | undefined | null): number | undefined {
  return date ? new Date(date).getTime() : undefined;
}

export function checkRepeat({ pattern, every, immediately, startDate, endDate }: RepeatOptions): void {
  if ((timeOf(endDate) ?? Infinity) < Date.now())
    throw new Error('End date must be greater than current timestamp');
  if (pattern && every)
    throw new Error('Both .pattern and .every options are defined for this repeatable job');
  if (!pattern && !every)
    throw new Error('Either .pattern or .every options must be defined for this repeatable job');
  if (immediately && startDate)
    throw new Error('Both .immediately and .startDate options are defined for this repeatable job');
}

/** Resolves with the next run, or with `undefined` if there is none. */
export async function register(
  link: QueueLink,
  scheduler: Scheduler,
  strategy?: RepeatStrategy,
): Promise<Core.Job | undefined> {
  const { key, repeat } = scheduler;
  const [{ name, data }, { jobId, delay, deduplication, debounce, ...opts }] = [
    toNativeContent(scheduler),
    scheduler.opts,
  ];
  checkOptions(name, data, opts);
  const [runsLeft, end] = [(repeat.limit ?? Infinity) - (repeat.count ?? 0), timeOf(repeat.endDate)];
  if (runsLeft <= 0 || (end ?? Infinity) < Date.now()) return undefined;
  const { immediately, ...kept } = repeat;
  const isCustom = strategy !== undefined && repeat.pattern !== undefined;
  const native = toNativeOptions({
    ...opts,
    repeat: isCustom ? { ...kept, count: (repeat.count ?? 0) + 1 } : kept,
  });
  const startsWithExtraRun = Boolean(immediately && repeat.pattern) && !isCustom;
  const timing = isCustom
    ? await timingBy(strategy, scheduler)
    : timingOf(repeat, runsLeft - Number(startsWithExtraRun));
  const [idPrefix, endDate] = [`repeat:${key}:`, end === undefined ? undefined : new Date(end)];
  const hasTicks =
    timing !== undefined && timing.times !== 0 && (timing.startDate?.getTime() ?? 0) < (end ?? Infinity);
  const next = hasTicks
    ? await store(link, name, data, {
        ...native,
        repeat: { ...timing, key, idPrefix, endDate, overlap: true },
      })
    : undefined;
  await removeExtraRun(link, key);
  if (!startsWithExtraRun) return next;
  const extra = toNativeOptions({
    ...opts,
    repeat: kept,
    repeatJobKey: key,
    jobId: `${idPrefix}${Date.now()}`,
  });
  // With the key, replicas that start together make one such run.
  return link.native.add(name, data, { ...extra, deduplication: { key: extraRunKey(key) } });
}

export async function unregister(link: QueueLink, key: string): Promise<boolean> {
  await removeExtraRun(link, key);
  return link.native.removeSchedule(key);
}

function extraRunKey(key: string): string {
  return `repeat:${createHash('sha256').update(key).digest('base64url')}`;
}

/** Removes the run that `immediately` has added beside the schedule's own, unless that run has started. */
async function removeExtraRun(link: QueueLink, key: string): Promise<void> {
  const id = await link.native.getKeyHolder(extraRunKey(key));
  const run = id === null ? null : await link.native.getJob(id);
  if (run?.state === 'waiting' && run.processedAt === null) await removeAsRead(link, run);
}

async function store(link: QueueLink, name: string, data: unknown, opts: Core.JobOptions): Promise<Core.Job> {
  const run = await link.native.add(name, data, opts);
  if (!run.deduplicated || isDeepStrictEqual(beyondTiming(run.opts), beyondTiming(opts))) return run;
  // Conveyor does not take other `meta` for a change of the schedule, but some of BullMQ's options are only there. An
  // option that has no effect on a run makes it a change, which keeps the schedule's ticks.
  return link.native.add(name, data, { ...opts, delayAfterChildren: !run.opts.delayAfterChildren });
}

/** The timing is left out, because Conveyor compares that itself, and an import does not know how a program spells it. */
function beyondTiming(opts: Core.JobOptions): JobsOptions {
  const { repeat, ...others } = givenOptions({ opts }) ?? {};
  return others;
}

function timingOf({ pattern, every = 0, offset, tz, utc, startDate }: RepeatOptions, runs: number): Timing {
  const [start, times] = [timeOf(startDate), Number.isFinite(runs) ? runs : undefined];
  if (pattern) {
    const zone = utc ? 'UTC' : tz || Intl.DateTimeFormat().resolvedOptions().timeZone;
    return { cron: pattern, tz: zone, times, startDate: start === undefined ? undefined : new Date(start) };
  }
  const interval = Number(every);
  const earliest = Math.max(start ?? 0, Date.now());
  const first =
    offset === undefined || offset === null
      ? start
      : Math.ceil((earliest - offset) / interval) * interval + offset;
  return { every: durationOf(interval), times, startDate: first === undefined ? undefined : new Date(first) };
}

/** Only JavaScript can ask a strategy, so its schedule has one run at a time, and the worker of that run registers the next. */
async function timingBy(strategy: RepeatStrategy, { repeat, name }: Scheduler): Promise<Timing | undefined> {
  const next = await strategy(Math.max(Date.now(), repeat.prevMillis ?? 0), repeat, name);
  return next ? { every: '365d', times: 1, startDate: new Date(next) } : undefined;
}

/** Whether the job is a run whose worker must call `registerRunAfter`. */
export function isRunOfStrategy(job: Core.JobData): boolean {
  return (
    job.scheduleKey !== null &&
    job.opts.repeat?.cron === undefined &&
    givenOptions(job)?.repeat?.pattern !== undefined
  );
}

export async function registerRunAfter(
  link: QueueLink,
  run: Core.JobData,
  strategy: RepeatStrategy | undefined,
): Promise<void> {
  if (strategy === undefined)
    throw new Error(`The scheduler ${run.scheduleKey} needs the worker to have settings.repeatStrategy too`);
  const stored = (await link.native.getSchedules()).find(({ key }) => key === run.scheduleKey);
  // The schedule may have been removed or replaced, or an earlier attempt of this run may have been here.
  if (stored === undefined || stored.startDate?.getTime() !== timeOf(run.opts.repeat?.startDate)) return;
  const { repeat, ...opts } = givenOptions(stored) as JobsOptions;
  const { key, name, data } = stored;
  await register(
    link,
    { key, name, data, opts, repeat: { ...repeat, prevMillis: run.scheduledFor?.getTime() } },
    strategy,
  );
}

/** Version 5 starts an interval at its next multiple, where a job scheduler starts it at once. */
export function repeatableOf(
  name: string,
  data: unknown,
  { repeat = {}, ...opts }: JobsOptions,
  settings?: AdvancedRepeatOptions,
): Scheduler {
  const { cron, ...given }: RepeatOptions & { cron?: string } = repeat;
  const own = { ...given, pattern: given.pattern ?? cron, jobId: opts.jobId ?? given.jobId };
  const offset = own.every && !own.immediately ? 0 : undefined;
  return { key: repeatableKey(name, own, settings), name, data, opts, repeat: { offset, ...own } };
}

/** The same key as version 5 makes, so that a program finds the repeatable jobs that were imported for it. */
export function repeatableKey(name: string, repeat: RepeatOptions, settings?: AdvancedRepeatOptions): string {
  const { key, jobId, endDate, tz, pattern, every } = repeat;
  const parts = [name, jobId || '', timeOf(endDate) ?? '', tz || '', pattern || String(every)];
  return (
    key ??
    createHash(settings?.repeatKeyHashAlgorithm ?? 'md5')
      .update(parts.join(':'))
      .digest('hex')
  );
}

/** The soonest first. */
export async function listSchedulers<Data>(link: QueueLink): Promise<JobSchedulerJson<Data>[]> {
  const schedulers = (await link.native.getSchedules()).map((schedule) => describe<Data>(schedule));
  return schedulers.sort((a, b) => (a.next ?? 0) - (b.next ?? 0));
}

function describe<Data>(schedule: Core.Schedule): JobSchedulerJson<Data> {
  const { key, name, data, cron, every, runs, nextRunAt } = schedule;
  const native: RepeatOptions = {
    pattern: cron ?? undefined,
    every: every ?? undefined,
    tz: cron ? schedule.tz : undefined,
  };
  const { repeat = native, ...opts } = givenOptions(schedule) ?? {};
  const [hasData, hasOptions] = [JSON.stringify(data) !== '{}', Object.keys(opts).length > 0];
  const fields = {
    key,
    name,
    next: nextRunAt?.getTime(),
    iterationCount: repeat.count ?? runs + 1,
    limit: repeat.limit,
    startDate: timeOf(repeat.startDate),
    endDate: timeOf(repeat.endDate),
    tz: repeat.tz,
    pattern: repeat.pattern,
    every: repeat.every && Number(repeat.every),
    offset: repeat.offset,
    template: hasData || hasOptions ? { ...(hasData && { data }), ...(hasOptions && { opts }) } : undefined,
  };
  return Object.fromEntries(
    Object.entries(fields).filter(([, value]) => value !== undefined),
  ) as unknown as JobSchedulerJson<Data>;
}

export function asRepeatable({
  key,
  name,
  endDate,
  tz,
  pattern,
  every,
  next,
}: JobSchedulerJson): RepeatableJob {
  return {
    key,
    name,
    endDate: endDate ?? null,
    tz: tz ?? null,
    pattern: pattern ?? null,
    every: every ? String(every) : null,
    next,
  };
}
