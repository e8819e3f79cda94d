// Turns the replies of operations into the values that users get, which have `Date`s where JSON has text.
import type { Schedule } from './job-data.js';
import type { JobOptions } from './job-options.js';
import { type Row, reviveOptions, toDate } from './job-row.js';
import type * as Api from './operations.js';
import type { StepData } from './step-types.js';
import type { FailureCount, GroupInfo, HistoryStep, PauseInfo, WorkerInfo } from './telemetry.js';

const toTime = (time: string | null): number | null => (time === null ? null : Date.parse(time));

/** A reply has no lease token, so the job of a handler passes the token that it has. */
export function toRow(job: Api.JobData, token = 0): Row {
  // Rust adds `seq` for JavaScript in its own process, so the generated type does not have it.
  const {
    seq,
    id,
    name,
    queueName,
    state,
    lockedBy,
    returnvalue,
    opts,
    meta: _meta,
    data,
    ...rest
  } = job as Api.JobData & { seq: number };
  const { createdAt, processedAt, completedAt, lockUntil, ...extras } = rest;
  const times = [toTime(processedAt), toTime(completedAt ?? extras.failedAt), toTime(lockUntil)] as const;
  return [
    seq,
    token,
    id,
    name,
    queueName,
    state,
    Date.parse(createdAt),
    ...times,
    lockedBy,
    extras,
    returnvalue,
    opts as JobOptions,
    data,
  ];
}

export function toSchedule<T>(schedule: Api.ScheduleData): Schedule<T> {
  return {
    ...schedule,
    data: schedule.data as T,
    opts: reviveOptions(schedule.opts),
    startDate: toDate(schedule.startDate),
    endDate: toDate(schedule.endDate),
    nextRunAt: toDate(schedule.nextRunAt),
  };
}

export function toStep(step: Api.StepData): StepData {
  const narrowed = step as Api.StepData & Pick<StepData, 'kind' | 'key' | 'error'>;
  return { ...narrowed, startedAt: new Date(step.startedAt), endedAt: toDate(step.endedAt) };
}

export const toHistoryStep = (step: Api.HistoryStep): HistoryStep => ({ ...step, at: new Date(step.at) });

export const toFailureCount = (failure: Api.FailureInfo): FailureCount => ({
  ...failure,
  lastAt: new Date(failure.lastAt),
});

export const toGroupInfo = (group: Api.GroupInfo): GroupInfo => ({
  ...group,
  pausedUntil: toDate(group.pausedUntil),
});

export const toPauseInfo = (pause: Api.PauseInfo): PauseInfo => ({ ...pause, until: toDate(pause.until) });

export function toWorkerInfo(worker: Api.WorkerInfo): WorkerInfo {
  return { ...worker, startedAt: new Date(worker.startedAt), seenAt: new Date(worker.seenAt) };
}
