// The parts of the Admin API's JSON that the dashboard reads. Times are ISO text.

import type { JobOptions } from '../../../js/model/job-options';
import type { EventType } from '../../../js/model/lifecycle-events';
import type * as Api from '../../../js/model/operations';
import type { State, Status } from '../../../js/model/operations';
import type { StepData } from '../../../js/model/step-types';

export type { EventType, LifecycleEvent } from '../../../js/model/lifecycle-events';
export type {
  AttemptLog as Attempt,
  FailureInfo as Failure,
  HistoryStep,
  LinkKind,
  OutcomeCounts as Activity,
  Overview as QueueOverview,
  PauseInfo as Pause,
  QueueInfo as Queue,
  ScheduleData as Schedule,
  State,
  Status,
  WorkerInfo,
} from '../../../js/model/operations';

export type ReplyOf<Name extends keyof Api.Operations> = Api.Operations[Name]['reply'];

/** The API passes options on as they were given, so only the options that the dashboard reads are typed here. */
export interface Job extends Api.JobData {
  opts: Pick<
    JobOptions,
    'attempts' | 'priority' | 'failParentOnChildFailure' | 'onFailure' | 'parent' | 'removeOnFail'
  >;
}

export interface Group extends Api.GroupInfo {
  settings: Settings;
}

export interface GroupPage extends ReplyOf<'ListGroups'> {
  groups: Group[];
}

export interface JobPage extends Api.JobPage {
  jobs: Job[];
}

export interface ChildJobs extends Api.Children {
  jobs: Job[];
}

export interface JobGraph extends Api.JobGraph {
  jobs: Job[];
}

export interface Step extends Omit<Api.StepData, 'result' | 'kind' | 'key'>, Pick<StepData, 'kind' | 'key'> {
  /** The result as the JSON text that is stored. */
  rawResult: string;
}

export const STATES = [
  'active',
  'waiting',
  'waiting-children',
  'delayed',
  'completed',
  'failed',
] as const satisfies State[];

/** The states as filters name them: a cancelled job is not `failed`. */
export const STATUSES = [...STATES, 'cancelled'] as const satisfies Status[];

export function statusOf(job: Pick<Job, 'state' | 'failedCode'>): Status {
  return job.state === 'failed' && job.failedCode === 'cancelled' ? 'cancelled' : job.state;
}

export const EVENT_TYPES = [
  'enqueued',
  'scheduled',
  'leased',
  'completed',
  'retried',
  'archived',
  'canceled',
  'released',
] as const satisfies EventType[];

export interface Info {
  version: string;
  store: 'memory' | 'sqlite' | 'postgres' | 'redis';
  readOnly: boolean;
  events: boolean;
  /** Who is signed in, and what they may do. `queues` is `null` for all. */
  name: string;
  allow: Permission[];
  queues: string[] | null;
}

type Permission = 'add' | 'read' | 'payloads' | 'work' | 'change';

export function may({ allow, readOnly }: Info, permission: Permission): boolean {
  return allow.includes(permission) && (!readOnly || permission === 'read' || permission === 'payloads');
}

/** A tree of numbers and flags, with durations in milliseconds. In an update, `null` clears a setting. */
export interface Settings {
  [name: string]: Settings | number | string | boolean | null | undefined;
}

/** The dashboard leaves out a field that is not set, and passes moments and durations as the text that was typed. */
type AsText<Fields> = { [Key in keyof Fields]: Exclude<Fields[Key], number | null> };

export type JobFilter = AsText<NonNullable<Api.FindJobs['filter']>>;

export type PauseScope = AsText<Omit<Api.PauseQueue, 'queue'>>;

export type HistoryRange = Required<AsText<Pick<Api.GetHistory, 'since' | 'step'>>>;

export type JobRef = Pick<Job, 'queueName' | 'id'>;

/** A job with its payloads also as the JSON text that is stored. */
export interface WholeJob extends Job {
  raw: { data: string; returnvalue: string; progressDetails: string; opts: string };
}

export interface EventFilter {
  queues: string[];
  /** The event types as typed in the URL, so they may not be valid. */
  types: string[];
  text?: string;
}
