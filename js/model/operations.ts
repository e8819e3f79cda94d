// Generated from src/api by "npm run build:operations". Do not edit.

export type Content = unknown;
export type JobData = Extras & {
  completedAt: string | null;
  /**
   * Present, and `true`, if the caller may not see the job's content, which is then left out.
   */
  contentHidden: boolean | null;
  createdAt: string;
  data: unknown;
  /**
   * This field and the next two are present only over HTTP, on a job that has recorded steps.
   */
  hasSteps: boolean | null;
  id: string;
  lockUntil: string | null;
  lockedBy: string | null;
  meta: {
    [k: string]: string;
  };
  name: string;
  opts: object;
  processedAt: string | null;
  queueName: string;
  returnvalue: unknown;
  state: State;
  /**
   * How many completed steps have an `undo` that has not completed.
   */
  stepsToUndo: number | null;
  /**
   * The job's failure or cancel is decided, and its steps are being undone.
   */
  undoing: boolean | null;
};
/**
 * A job's progress, failure, attempts and links to other jobs.
 */
export type Extras = Journal & {
  attemptsMade: number;
  cancelledAt: string | null;
  childrenIds: string[];
  deduplicationKey: string | null;
  delayUntil: string | null;
  discarded: boolean;
  failedAt: string | null;
  failedCode: FailureCode | null;
  failedReason: string | null;
  groupId: string | null;
  parentId: string | null;
  parentQueueName: string | null;
  pendingChildrenCount: number;
  progress: number;
  progressDetails: unknown;
  progressMessage: string | null;
  scheduleKey: string | null;
  scheduledFor: string | null;
  /**
   * How many of the messages sent to the job have not been taken by a `waitFor` yet.
   */
  unreadMessages: number;
  /**
   * The names of the messages that a suspended job waits for.
   */
  waitingFor: string[];
};
export type AttemptStatus = 'completed' | 'failed' | 'cancelled' | 'stalled' | 'released' | 'postponed';
export type FailureCode =
  'error' | 'timeout' | 'stalled' | 'expired' | 'cancelled' | 'child_failed' | 'replay';
export type State = 'waiting' | 'waiting-children' | 'delayed' | 'active' | 'completed' | 'failed';
export type AddedJob = JobData;
/**
 * A job's state, or `cancelled`. In a filter, `failed` leaves the cancelled jobs out.
 */
export type Status =
  'waiting' | 'waiting-children' | 'delayed' | 'active' | 'completed' | 'failed' | 'cancelled';
/**
 * A date, milliseconds since 1970, or text such as `8h` for that long ago.
 */
export type Moment = number | string;
/**
 * Milliseconds, or text such as `10 minutes`.
 */
export type Duration = number | string;
/**
 * The stored settings. Unset ones are left out. Durations are in milliseconds, but an age of 31 years or more is text.
 */
export type Settings = object;
export type LinkKind = 'child' | 'dependency';
export type HistoryStep = OutcomeCounts & {
  at: string;
  runMs: Percentiles;
  waitMs: Percentiles;
};
export type Overview = QueueInfo & {
  /**
   * Whether any of the 100 most recently delayed jobs is waiting to be retried after a failure.
   */
  backingOff: boolean;
  /**
   * How many of the failed jobs were cancelled.
   */
  cancelled: number;
  /**
   * Present, and `true`, only with `quick`: the queue is still being counted, and a count of 10,000 means at least that.
   */
  counting: boolean | null;
  oldestWaitingMs: number;
  /**
   * How many delayed or sleeping jobs, schedule ticks and expired leases are past their time. Only a running worker
   * processes these.
   */
  overdue: number;
  pausedGroups: number;
  /**
   * The queue's counts for the last 15 minutes.
   */
  recent: OutcomeCounts;
  /**
   * Whether the queue has waiting or overdue jobs that no live worker would take.
   */
  unserved: boolean;
  /**
   * The job names that no worker handles, among the 100 oldest waiting jobs. Empty unless the queue has workers for
   * other names.
   */
  unservedNames: string[];
  workers: number;
};
export type StepKind =
  'step' | 'sleep' | 'waitFor' | 'call' | 'throttle' | 'race' | 'patch' | 'undo' | 'scope';
export type StepState = 'running' | 'waiting' | 'completed' | 'failed' | 'cancelled';
/**
 * An ISO 8601 date, or milliseconds since 1970.
 */
export type Timestamp = number | string;
export type LoggedEvent = Event & {
  /**
   * Pass this as `after` to get the events that follow this one.
   */
  cursor: string;
};
export type EventType =
  | 'enqueued'
  | 'scheduled'
  | 'leased'
  | 'completed'
  | 'retried'
  | 'archived'
  | 'canceled'
  | 'released'
  | 'updated'
  | 'published';

export interface Operations {
  AddFlow: {
    request: AddFlow;
    reply: AddedJobs;
  };
  AddFlows: {
    request: AddFlows;
    reply: AddedFlows;
  };
  AddJob: {
    request: AddJob;
    reply: AddedJob;
  };
  AddJobs: {
    request: AddJobs;
    reply: AddedJobs;
  };
  AddLog: {
    request: AddLog;
    reply: Noted;
  };
  CancelJob: {
    request: CancelJob;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  CancelJobs: {
    request: CancelJobs;
    reply: Changed;
  };
  ChangeDelay: {
    request: ChangeDelay;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  ChangePriority: {
    request: ChangePriority;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  ClaimJobs: {
    request: ClaimJobs;
    reply: Leases;
  };
  CleanQueue: {
    request: CleanQueue;
    reply: Changed;
  };
  ClearLogs: {
    request: ClearLogs;
    reply: Noted;
  };
  CollectMetrics: {
    request: CollectMetrics;
    reply: string;
  };
  CompleteLease: {
    request: CompleteLease;
    reply: null;
  };
  CompleteLeases: {
    request: CompleteLeases;
    reply: CompletedLeases;
  };
  ConfigureGroup: {
    request: ConfigureGroup;
    reply: Settings;
  };
  ConfigureQueue: {
    request: ConfigureQueue;
    reply: Settings;
  };
  ConfigureStore: {
    request: ConfigureStore;
    reply: Settings;
  };
  CountInState: {
    request: CountInState;
    reply: Count;
  };
  CountJobs: {
    request: CountJobs;
    reply: PartialCount;
  };
  DetachJob: {
    request: DetachJob;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  DiscardJob: {
    request: DiscardJob;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  DrainQueue: {
    request: DrainQueue;
    reply: Changed;
  };
  EraseJobs: {
    request: EraseJobs;
    reply: Changed;
  };
  FailLease: {
    request: FailLease;
    reply: null;
  };
  FindJobs: {
    request: FindJobs;
    reply: JobPage;
  };
  GetAuditLog: {
    request: GetAuditLog;
    reply: AuditLog;
  };
  GetChildrenValues: {
    request: GetChildrenValues;
    reply: ChildrenValues;
  };
  GetGraph: {
    request: GetGraph;
    reply: JobGraph;
  };
  GetGroupSettings: {
    request: GetGroupSettings;
    reply: Settings;
  };
  GetHistory: {
    request: GetHistory;
    reply: QueueHistory;
  };
  GetJob: {
    request: GetJob;
    reply: JobData;
  };
  GetJobCounts: {
    request: GetJobCounts;
    reply: Counts;
  };
  GetKeyHolder: {
    request: GetKeyHolder;
    reply: KeyHolder;
  };
  GetLease: {
    request: GetLease;
    reply: Lease;
  };
  GetLimiterUse: {
    request: GetLimiterUse;
    reply: LimiterUse;
  };
  GetOldestWaitingAge: {
    request: GetOldestWaitingAge;
    reply: Age;
  };
  GetOverview: {
    request: GetOverview;
    reply: Overview;
  };
  GetParent: {
    request: GetParent;
    reply: Parent;
  };
  GetQueue: {
    request: GetQueue;
    reply: QueueInfo;
  };
  GetSettings: {
    request: GetSettings;
    reply: Settings;
  };
  GetStoreSettings: {
    request: GetStoreSettings;
    reply: Settings;
  };
  IsPaused: {
    request: IsPaused;
    reply: Paused;
  };
  ListChildren: {
    request: ListChildren;
    reply: Children;
  };
  ListDependencies: {
    request: ListDependencies;
    reply: JobList;
  };
  ListFailures: {
    request: ListFailures;
    reply: Failures;
  };
  ListGroups: {
    request: ListGroups;
    reply: Groups;
  };
  ListJobs: {
    request: ListJobs;
    reply: JobPage;
  };
  ListOverviews: {
    request: ListOverviews;
    reply: Overviews;
  };
  ListPauses: {
    request: ListPauses;
    reply: Pauses;
  };
  ListQueueNames: {
    request: ListQueueNames;
    reply: QueueNames;
  };
  ListQueues: {
    request: ListQueues;
    reply: Queues;
  };
  ListSchedules: {
    request: ListSchedules;
    reply: Schedules;
  };
  ListSteps: {
    request: ListSteps;
    reply: Steps;
  };
  ListWorkers: {
    request: ListWorkers;
    reply: Workers;
  };
  LocateJobs: {
    request: LocateJobs;
    reply: JobPage;
  };
  MoveToDelayed: {
    request: MoveToDelayed;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  MoveToFailed: {
    request: MoveToFailed;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  ObliterateQueue: {
    request: ObliterateQueue;
    reply: null;
  };
  PauseQueue: {
    request: PauseQueue;
    reply: null;
  };
  PauseSchedule: {
    request: PauseSchedule;
    reply: null;
  };
  PeekJobs: {
    request: PeekJobs;
    reply: PeekedJobs;
  };
  PostponeJob: {
    request: PostponeJob;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  PromoteJob: {
    request: PromoteJob;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  PromoteJobs: {
    request: PromoteJobs;
    reply: Changed;
  };
  PublishEvent: {
    request: PublishEvent;
    reply: null;
  };
  ReadEvents: {
    request: ReadEvents;
    reply: LoggedEvents;
  };
  ReleaseJob: {
    request: ReleaseJob;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  ReleaseKey: {
    request: ReleaseKey;
    reply: Released;
  };
  ReleaseLease: {
    request: ReleaseLease;
    reply: null;
  };
  RemoveJob: {
    request: RemoveJob;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  RemoveJobs: {
    request: RemoveJobs;
    reply: Changed;
  };
  RemoveSchedule: {
    request: RemoveSchedule;
    reply: null;
  };
  RenewLease: {
    request: RenewLease;
    reply: Renewed;
  };
  ResumeQueue: {
    request: ResumeQueue;
    reply: null;
  };
  ResumeSchedule: {
    request: ResumeSchedule;
    reply: null;
  };
  RetryJob: {
    request: RetryJob;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  RetryJobs: {
    request: RetryJobs;
    reply: Changed;
  };
  RunSchedule: {
    request: RunSchedule;
    reply: AddedJob;
  };
  SendMessage: {
    request: SendMessage;
    reply: null;
  };
  TakeNumbers: {
    request: TakeNumbers;
    reply: Numbers;
  };
  UpdateData: {
    request: UpdateData;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  UpdateOptions: {
    request: UpdateOptions;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
  UpdateProgress: {
    request: UpdateProgress;
    reply: Noted;
  };
  WaitForChildren: {
    request: WaitForChildren;
    /**
     * The job after the change.
     */
    reply: JobData;
  };
}
/**
 * Adds a flow, which is a tree of jobs, in one transaction. The reply lists the jobs level by level, without their
 * payloads. If the root's id or deduplication key is taken, the reply has only the existing job.
 */
export interface AddFlow {
  /**
   * The jobs that must end before this one starts.
   */
  children?: FlowJob[] | null;
  data?: Content;
  name: string;
  opts?: object | null;
  queueName: string;
}
export interface FlowJob {
  children?: FlowJob[] | null;
  data?: unknown;
  name: string;
  opts?: object | null;
  queueName: string;
}
export interface AddedJobs {
  /**
   * For each job, whether it existed already.
   */
  deduplicated: boolean[];
  jobs: JobData[];
}
/**
 * A job's log lines and the record of its attempts.
 */
export interface Journal {
  attemptLogs: AttemptLog[];
  logs: string[];
  stacktrace: string[];
}
export interface AttemptLog {
  attempt: number;
  endedAt: string | null;
  error: string | null;
  logs: string[];
  stacktrace: string | null;
  startedAt: string;
  status: AttemptStatus | null;
  workerId: string | null;
}
/**
 * Adds several flows in one transaction. The reply has for each what adding it alone would give.
 */
export interface AddFlows {
  flows: FlowJob[];
}
export interface AddedFlows {
  flows: AddedJobs[];
}
/**
 * Adds a job, or with `opts.repeat` a schedule.
 */
export interface AddJob {
  data?: Content;
  name: string;
  /**
   * The job options of `Queue.add`.
   */
  opts?: object | null;
  queue: string;
}
/**
 * Adds all of the jobs or none. The reply has them in the same order, without their payloads.
 */
export interface AddJobs {
  jobs: BulkJob[];
  queue: string;
}
export interface BulkJob {
  data?: unknown;
  name: string;
  opts?: object | null;
}
/**
 * Adds a line to a job's logs.
 */
export interface AddLog {
  job: {
    id: string;
    queue: string;
  };
  line: string;
}
/**
 * The reply to a progress update or a change to the logs. It leaves out the job, because returning all of a job's logs
 * for each new line would take quadratic time.
 */
export interface Noted {
  /**
   * False when a replay repeats what an earlier run has stored.
   */
  isNew: boolean;
}
/**
 * Cancels a job and its unfinished descendants. An active job ends once its handler has stopped.
 */
export interface CancelJob {
  /**
   * A job that is in none of these states is left as it is, and the call fails.
   */
  ifState?: Status[];
  job: {
    id: string;
    queue: string;
  };
}
/**
 * Cancels the jobs that match a filter: by default all the unfinished ones.
 */
export interface CancelJobs {
  /**
   * Selects jobs. A job must match every field that is given. Leave out the fields that you do not need: `null` is
   * refused, because it could widen the filter without your noticing.
   */
  filter?: {
    /**
     * A JSON object, as text, whose keys are paths into the job's data: `{"customer.id":4711}`. Each path must lead to
     * exactly that value.
     */
    data?: string | null;
    group?: string | null;
    /**
     * A JSON object, as text. The job's `meta` must have each of its keys, with exactly that value.
     */
    meta?: string | null;
    name?: string | null;
    since?: Moment | null;
    states?: Status[] | null;
    /**
     * Text to search for in the job's id, data and `failedReason`. The search ignores letter case.
     */
    text?: string | null;
    until?: Moment | null;
  };
  /**
   * The most jobs to change.
   */
  limit?: number | null;
  queue: string;
}
export interface Changed {
  count: number;
}
/**
 * Changes a delayed job's delay, counted from now.
 */
export interface ChangeDelay {
  delay: Duration;
  job: {
    id: string;
    queue: string;
  };
}
/**
 * Gives a waiting or delayed job another priority. Lower runs first.
 */
export interface ChangePriority {
  job: {
    id: string;
    queue: string;
  };
  priority: number;
}
/**
 * Leases waiting jobs, as far as pauses and stored limits allow. It answers as soon as it has any job.
 */
export interface ClaimJobs {
  /**
   * Limits the rate at which jobs start, as a worker's `limiter` does: `{ "max": 10, "duration": "1s" }`.
   */
  limiter?: object | null;
  lockDuration?: Duration | null;
  /**
   * From 1 to 1,000; 1 by default.
   */
  max?: number | null;
  /**
   * When this claim finds expired leases, it fails the jobs that have stalled more often than this; 1 by default.
   */
  maxStalledCount?: number | null;
  /**
   * Only the jobs with these names.
   */
  names?: string[] | null;
  queue: string;
  wait?: Duration | null;
  /**
   * The consumer's name in the list of workers. Over HTTP it is `http` by default.
   */
  worker?: string | null;
}
export interface Leases {
  leases: Lease[];
}
export interface Lease {
  job: JobData;
  /**
   * The secret with which any process can renew or end the lease.
   */
  token: string;
  /**
   * When the lease runs out unless it is renewed.
   */
  until: string;
}
/**
 * Removes the jobs in one state that are at least `olderThan` old. A finished job's age counts from when it finished,
 * and any other job's from when it was added.
 */
export interface CleanQueue {
  olderThan: Duration;
  queue: string;
  state: State;
}
/**
 * Removes a job's log lines.
 */
export interface ClearLogs {
  job: {
    id: string;
    queue: string;
  };
  /**
   * How many of the newest lines stay; none by default.
   */
  keep?: number | null;
}
/**
 * This node's metrics and the store's gauges, in Prometheus' text format.
 */
export interface CollectMetrics {
  [k: string]: never;
}
/**
 * Completes a lease's job. Repeating a call that has taken effect succeeds, and changes nothing.
 */
export interface CompleteLease {
  result?: Content;
  token: string;
}
/**
 * Completes the jobs of up to 1,000 leases. Repeating the call succeeds, and changes nothing more.
 */
export interface CompleteLeases {
  leases: Completion[];
}
export interface Completion {
  result?: unknown;
  token: string;
}
export interface CompletedLeases {
  /**
   * The tokens whose leases were gone. The other jobs are completed.
   */
  lost: string[];
}
/**
 * Merges a change into a group's own `concurrency`, `limiter` and `weight`. A null clears a setting, or all of them.
 */
export interface ConfigureGroup {
  group: string;
  queue: string;
  settings: object | null;
}
/**
 * Merges a change into a queue's settings. A null clears a setting.
 */
export interface ConfigureQueue {
  queue: string;
  settings: object;
}
/**
 * Merges a change into the store's settings. A null clears a setting.
 */
export interface ConfigureStore {
  settings: object;
}
/**
 * The number of jobs in one state, counted now rather than taken from a cache. Here `failed` includes the cancelled
 * jobs.
 */
export interface CountInState {
  queue: string;
  state: Status;
}
export interface Count {
  count: number;
}
/**
 * Counts the jobs that match a filter, a page at a time. For the total, add up the pages until `nextCursor` is null.
 */
export interface CountJobs {
  /**
   * The `nextCursor` of the page before.
   */
  cursor?: string | null;
  /**
   * Selects jobs. A job must match every field that is given. Leave out the fields that you do not need: `null` is
   * refused, because it could widen the filter without your noticing.
   */
  filter?: {
    /**
     * A JSON object, as text, whose keys are paths into the job's data: `{"customer.id":4711}`. Each path must lead to
     * exactly that value.
     */
    data?: string | null;
    group?: string | null;
    /**
     * A JSON object, as text. The job's `meta` must have each of its keys, with exactly that value.
     */
    meta?: string | null;
    name?: string | null;
    since?: Moment | null;
    states?: Status[] | null;
    /**
     * Text to search for in the job's id, data and `failedReason`. The search ignores letter case.
     */
    text?: string | null;
    until?: Moment | null;
  };
  queue: string;
}
export interface PartialCount {
  count: number;
  nextCursor: string | null;
}
/**
 * Takes a job from its parent, which then no longer waits for it.
 */
export interface DetachJob {
  job: {
    id: string;
    queue: string;
  };
}
/**
 * Marks an active job so that it is not retried if its current attempt fails.
 */
export interface DiscardJob {
  job: {
    id: string;
    queue: string;
  };
}
/**
 * Removes the waiting and delayed jobs, except those that have recorded steps.
 */
export interface DrainQueue {
  queue: string;
}
/**
 * Cancels and deletes the jobs of all queues that match a filter, with their descendants, and every copy that the store
 * has of their content. The filter is in the body, so that it stays out of access logs. An empty filter is refused.
 */
export interface EraseJobs {
  /**
   * Selects jobs. A job must match every field that is given. Leave out the fields that you do not need: `null` is
   * refused, because it could widen the filter without your noticing.
   */
  filter?: {
    /**
     * A JSON object, as text, whose keys are paths into the job's data: `{"customer.id":4711}`. Each path must lead to
     * exactly that value.
     */
    data?: string | null;
    group?: string | null;
    /**
     * A JSON object, as text. The job's `meta` must have each of its keys, with exactly that value.
     */
    meta?: string | null;
    name?: string | null;
    since?: Moment | null;
    states?: Status[] | null;
    /**
     * Text to search for in the job's id, data and `failedReason`. The search ignores letter case.
     */
    text?: string | null;
    until?: Moment | null;
  };
}
/**
 * Fails the attempt. The job is retried if it has attempts left.
 */
export interface FailLease {
  message: string;
  retryAfter?: Duration | null;
  stack?: string | null;
  token: string;
  /**
   * Fails the job whatever attempts it has left.
   */
  unrecoverable?: boolean | null;
}
/**
 * A page of the jobs that match a filter. A page may be short or empty even though more matches follow, so continue
 * until `nextCursor` is null.
 */
export interface FindJobs {
  /**
   * The `nextCursor` of the page before.
   */
  cursor?: string | null;
  /**
   * Selects jobs. A job must match every field that is given. Leave out the fields that you do not need: `null` is
   * refused, because it could widen the filter without your noticing.
   */
  filter?: {
    /**
     * A JSON object, as text, whose keys are paths into the job's data: `{"customer.id":4711}`. Each path must lead to
     * exactly that value.
     */
    data?: string | null;
    group?: string | null;
    /**
     * A JSON object, as text. The job's `meta` must have each of its keys, with exactly that value.
     */
    meta?: string | null;
    name?: string | null;
    since?: Moment | null;
    states?: Status[] | null;
    /**
     * Text to search for in the job's id, data and `failedReason`. The search ignores letter case.
     */
    text?: string | null;
    until?: Moment | null;
  };
  /**
   * From 1 to 1,000; 50 by default.
   */
  limit?: number | null;
  /**
   * `false` leaves out data, results, logs, attempts and child ids.
   */
  payloads?: boolean | null;
  queue: string;
}
export interface JobPage {
  jobs: JobData[];
  /**
   * Null on the last page.
   */
  nextCursor: string | null;
}
/**
 * The changes that have come through the HTTP API, the dashboard or the CLI, newest first. A page may be short or empty
 * even though more entries follow, so continue until `nextCursor` is null.
 */
export interface GetAuditLog {
  /**
   * The `nextCursor` of the page before.
   */
  cursor?: string | null;
  /**
   * From 1 to 1,000; 100 by default.
   */
  limit?: number | null;
  since?: Moment | null;
}
export interface AuditLog {
  entries: AuditEntry[];
  nextCursor: string | null;
}
export interface AuditEntry {
  /**
   * The name of the operation, such as `RetryJobs`.
   */
  action: string;
  /**
   * The name of the token or the user.
   */
  actor: string;
  at: string;
  /**
   * How many jobs a bulk change has changed. It is null for other changes, and for one that was cut off.
   */
  count: number | null;
  /**
   * What selected the jobs, the schedule or the pause. Text that was searched for is left out.
   */
  filter: object | null;
  jobId: string | null;
  queueName: string | null;
}
/**
 * The results of a job's completed children and dependencies by id, removed ones included.
 */
export interface GetChildrenValues {
  job: {
    id: string;
    queue: string;
  };
}
export interface ChildrenValues {
  values: {
    [k: string]: unknown;
  };
}
/**
 * The jobs that a job waits for and the jobs that wait for it, without their payloads: up to 60, four levels each way.
 */
export interface GetGraph {
  job: {
    id: string;
    queue: string;
  };
}
export interface JobGraph {
  /**
   * The first is the job that was asked about.
   */
  jobs: JobData[];
  links: JobLink[];
  /**
   * Whether some jobs were left out.
   */
  partial: boolean;
}
export interface JobLink {
  /**
   * The index of the job that is waited for.
   */
  from: number;
  kind: LinkKind;
  /**
   * The index of the job that waits.
   */
  to: number;
}
/**
 * A group's own settings.
 */
export interface GetGroupSettings {
  group: string;
  queue: string;
}
/**
 * A queue's counts and timings over time, oldest first.
 */
export interface GetHistory {
  queue: string;
  since?: Moment | null;
  step?: Duration | null;
  until?: Moment | null;
}
export interface QueueHistory {
  steps: HistoryStep[];
}
export interface OutcomeCounts {
  added: number;
  cancelled: number;
  completed: number;
  /**
   * Jobs that failed and will not be retried automatically. Cancelled jobs are not included.
   */
  failed: number;
  /**
   * Failed attempts after which the job was given another attempt.
   */
  retried: number;
}
export interface Percentiles {
  p50: number | null;
  p95: number | null;
}
/**
 * Returns one job, with its data, result, logs and attempts (also known as GetTask).
 */
export interface GetJob {
  job: {
    id: string;
    queue: string;
  };
}
/**
 * The number of a queue's jobs in each state, counted now rather than taken from a cache.
 */
export interface GetJobCounts {
  queue: string;
}
export interface Counts {
  active: number;
  completed: number;
  delayed: number;
  failed: number;
  waiting: number;
  'waiting-children': number;
}
/**
 * The id of the job that holds a deduplication key.
 */
export interface GetKeyHolder {
  key: string;
  queue: string;
}
export interface KeyHolder {
  /**
   * Null if the key is free.
   */
  id: string | null;
}
/**
 * The lease that has this token, with its job.
 */
export interface GetLease {
  token: string;
}
/**
 * How much of a queue's rate limit is in use.
 */
export interface GetLimiterUse {
  queue: string;
}
export interface LimiterUse {
  /**
   * How long until the oldest of them stops counting; 0 if there is none.
   */
  freesInMs: number;
  /**
   * How many recent starts count against the limit.
   */
  starts: number;
}
/**
 * How long the oldest waiting job has waited, or 0 if there is none.
 */
export interface GetOldestWaitingAge {
  queue: string;
}
export interface Age {
  ms: number;
}
/**
 * An overview of one queue: its counts, and warning signs such as recent failures or jobs that no worker would take.
 */
export interface GetOverview {
  queue: string;
  /**
   * `true` does not wait for the count of a very large queue. Its overview then has `counting`; ask again for the rest.
   */
  quick?: boolean | null;
}
export interface QueueInfo {
  counts: Counts;
  name: string;
  paused: boolean;
  pausedNames: string[];
  /**
   * How many of the queue's jobs have finished, in any process, since the process that answers this request started.
   */
  totals: Totals;
}
/**
 * Numbers of finished jobs. `failed` includes cancelled jobs.
 */
export interface Totals {
  completed: number;
  failed: number;
}
/**
 * The job's parent. It is null once the parent is removed, even if another job has taken its id.
 */
export interface GetParent {
  job: {
    id: string;
    queue: string;
  };
  /**
   * `true` includes the parent's data, result, logs, attempts and child ids.
   */
  payloads?: boolean | null;
}
export interface Parent {
  parent: JobData | null;
}
/**
 * One queue, with its counts. A queue that has never been used is reported as empty.
 */
export interface GetQueue {
  queue: string;
}
/**
 * A queue's stored settings.
 */
export interface GetSettings {
  queue: string;
}
/**
 * The store's settings, which hold the default retention for queues that have none of their own.
 */
export interface GetStoreSettings {
  [k: string]: never;
}
/**
 * Whether a queue, a job name or a group is paused.
 */
export interface IsPaused {
  /**
   * Only the jobs of this group.
   */
  group?: string | null;
  /**
   * Only the jobs of this name, rather than the whole queue.
   */
  jobName?: string | null;
  queue: string;
}
export interface Paused {
  paused: boolean;
}
/**
 * A page of a job's direct children, without their payloads.
 */
export interface ListChildren {
  /**
   * `true` gives only the failed children, without the cancelled ones.
   */
  failed?: boolean | null;
  job: {
    id: string;
    queue: string;
  };
  /**
   * From 1 to 1,000; 100 by default.
   */
  limit?: number | null;
  offset?: number | null;
}
export interface Children {
  jobs: JobData[];
  total: number;
}
/**
 * All of a job's direct children and dependencies that have not been removed, with their payloads.
 */
export interface ListDependencies {
  job: {
    id: string;
    queue: string;
  };
  /**
   * `true` includes the children that have been removed, which are kept for as long as their parent is.
   */
  removed?: boolean | null;
}
export interface JobList {
  jobs: JobData[];
}
/**
 * Recent failed attempts, grouped by error, the most frequent first. Attempts that were retried count too.
 */
export interface ListFailures {
  queue: string;
  since?: Moment | null;
}
export interface Failures {
  failures: FailureInfo[];
}
export interface FailureInfo {
  count: number;
  /**
   * The first line of the error message, cut to 200 bytes. Null for the entry that combines all other errors: those
   * beyond the 100 most frequent, and those beyond the 20 most frequent of their minute.
   */
  error: string | null;
  jobId: string;
  jobName: string;
  lastAt: string;
  retried: number;
}
/**
 * The groups that have a waiting or an active job, or a pause, by id.
 */
export interface ListGroups {
  /**
   * The `nextCursor` of the page before.
   */
  cursor?: string | null;
  /**
   * From 1 to 1,000; 100 by default.
   */
  limit?: number | null;
  queue: string;
}
export interface Groups {
  groups: GroupInfo[];
  nextCursor: string | null;
}
export interface GroupInfo {
  active: number;
  id: string;
  paused: boolean;
  pausedUntil: string | null;
  /**
   * The group's own settings.
   */
  settings: object;
  waiting: number;
}
/**
 * Lists a queue's jobs in one state (also known as ListTasks). Finished jobs come newest first, and others oldest first.
 */
export interface ListJobs {
  /**
   * The `nextCursor` of the page before.
   */
  cursor?: string | null;
  /**
   * In place of `limit`, the index before which the page ends.
   */
  end?: number | null;
  /**
   * From 1 to 1,000; 50 by default.
   */
  limit?: number | null;
  /**
   * `false` leaves out data, results, logs, attempts and child ids.
   */
  payloads?: boolean | null;
  queue: string;
  /**
   * How many jobs to skip. Paging with `cursor` is cheaper.
   */
  start?: number | null;
  state?: State | null;
}
/**
 * An overview of every queue: its counts, and warning signs such as recent failures or jobs that no worker would take.
 */
export interface ListOverviews {
  /**
   * `true` does not wait for the count of a very large queue. Its overview then has `counting`; ask again for the rest.
   */
  quick?: boolean | null;
}
export interface Overviews {
  /**
   * The current time by the store's clock.
   */
  now: string;
  queues: Overview[];
}
/**
 * The pauses in force. A pause of the whole queue has neither a name nor a group.
 */
export interface ListPauses {
  queue: string;
}
export interface Pauses {
  pauses: PauseInfo[];
}
export interface PauseInfo {
  group: string | null;
  jobName: string | null;
  until: string | null;
}
/**
 * The queues that have a job, a schedule or a pause, or have had a worker.
 */
export interface ListQueueNames {
  [k: string]: never;
}
export interface QueueNames {
  names: string[];
}
/**
 * All queues, with their counts. A large queue's counts may be some seconds old.
 */
export interface ListQueues {
  [k: string]: never;
}
export interface Queues {
  queues: QueueInfo[];
}
/**
 * A queue's schedules.
 */
export interface ListSchedules {
  queue: string;
}
export interface Schedules {
  schedules: ScheduleData[];
}
export interface ScheduleData {
  cron: string | null;
  data: unknown;
  endDate: string | null;
  /**
   * The interval between runs, in milliseconds.
   */
  every: number | null;
  key: string;
  limit: number | null;
  name: string;
  nextRunAt: string | null;
  opts: object;
  paused: boolean;
  queueName: string;
  runs: number;
  startDate: string | null;
  tz: string;
}
/**
 * A job's steps, in the order in which they began.
 */
export interface ListSteps {
  job: {
    id: string;
    queue: string;
  };
}
export interface Steps {
  steps: StepData[];
}
export interface StepData {
  attempts: number;
  child: CalledChild | null;
  endedAt: string | null;
  error: StepErrorData | null;
  hasUndo: boolean;
  /**
   * The step's number among the job's steps and scopes, in the order in which they began.
   */
  index: number;
  key: unknown;
  kind: StepKind;
  name: string;
  result: unknown;
  /**
   * The names of the scopes around the step, outermost first.
   */
  scope: string[];
  /**
   * The same scopes, each with what tells it from others of its name.
   */
  scopes: ScopeData[];
  startedAt: string;
  state: StepState;
  /**
   * Whether the step is a `waitFor` that reached its timeout without a message.
   */
  timedOut: boolean;
  /**
   * For an undo, the `index` of the step that it undoes.
   */
  undoes: number | null;
}
export interface CalledChild {
  id: string;
  queueName: string;
}
/**
 * The error that a step threw. Only its name, message and code are included, because its other fields may hold
 * secrets, such as the credentials of a request.
 */
export interface StepErrorData {
  code: unknown;
  message: string;
  name: string;
}
export interface ScopeData {
  key: string | null;
  name: string;
  /**
   * How many scopes of this name and key came before it in the same place.
   */
  nth: number;
}
/**
 * The live workers of all nodes.
 */
export interface ListWorkers {
  [k: string]: never;
}
export interface Workers {
  workers: WorkerInfo[];
}
export interface WorkerInfo {
  active: number;
  concurrency: number;
  host: string;
  id: string;
  /**
   * The job names that the worker handles, or null if it handles every name.
   */
  names: string[] | null;
  /**
   * The worker takes no new jobs, because it has been paused or is closing.
   */
  paused: boolean;
  pid: number;
  queueName: string;
  seenAt: string;
  startedAt: string;
  version: string;
}
/**
 * Searches all queues for jobs with this id or, if there are none, for jobs whose id starts or ends with it, in any
 * letter case. The jobs come without their payloads.
 */
export interface LocateJobs {
  /**
   * The `nextCursor` of the page before.
   */
  cursor?: string | null;
  /**
   * An id, or the start or end of one. Without it nothing is found.
   */
  id?: string | null;
}
/**
 * Moves an active job to `delayed` until this time, without using up an attempt.
 */
export interface MoveToDelayed {
  job: {
    id: string;
    queue: string;
  };
  timestamp: Timestamp;
}
/**
 * Fails an unfinished job, with no further attempts.
 */
export interface MoveToFailed {
  job: {
    id: string;
    queue: string;
  };
  message: string;
  stack?: string | null;
}
/**
 * Removes all of a queue's jobs, schedules, pauses, settings and history.
 */
export interface ObliterateQueue {
  /**
   * Unless this is `true`, the call is refused while jobs are active.
   */
  force?: boolean | null;
  queue: string;
}
/**
 * Stops all workers from starting jobs. Running jobs go on.
 */
export interface PauseQueue {
  for?: Duration | null;
  /**
   * Only the jobs of this group.
   */
  group?: string | null;
  /**
   * Only the jobs of this name, rather than the whole queue.
   */
  jobName?: string | null;
  queue: string;
}
/**
 * Stops a schedule's ticks until it is resumed. Registering the schedule again does not resume it.
 */
export interface PauseSchedule {
  key: string;
  queue: string;
}
/**
 * Lists waiting or delayed jobs in the order in which they will start, and other jobs by when they entered their state.
 */
export interface PeekJobs {
  /**
   * 50 by default, and at most 1,000 over HTTP. With 0, the jobs are only counted.
   */
  limit?: number | null;
  /**
   * Only for waiting jobs.
   */
  maxPriority?: number | null;
  /**
   * Only for waiting jobs.
   */
  minPriority?: number | null;
  offset?: number | null;
  queue: string;
  /**
   * `true` lists from the other end.
   */
  reverse?: boolean | null;
  state?: State | null;
}
export interface PeekedJobs {
  jobs: JobData[];
  /**
   * How many jobs match in all.
   */
  total: number;
}
/**
 * Moves an active job to `delayed` for this long, without using up an attempt.
 */
export interface PostponeJob {
  duration: Duration;
  job: {
    id: string;
    queue: string;
  };
}
/**
 * Ends a delayed job's delay.
 */
export interface PromoteJob {
  /**
   * A job that is in none of these states is left as it is, and the call fails.
   */
  ifState?: Status[];
  job: {
    id: string;
    queue: string;
  };
}
/**
 * Ends the delay of all delayed jobs, except those that are suspended in a step.
 */
export interface PromoteJobs {
  queue: string;
}
/**
 * Appends an event of the application's own to a queue's event log. Without such a log it does nothing.
 */
export interface PublishEvent {
  /**
   * Any JSON up to 64 KiB, which is read as the event's `details`.
   */
  data?: unknown;
  /**
   * Read as the event's `type`.
   */
  name: string;
  queue: string;
}
/**
 * A page of a queue's event log, oldest first. A cursor that has been trimmed away is refused with the code `gone`.
 */
export interface ReadEvents {
  /**
   * A cursor, or `oldest`. By default the page starts after the newest event.
   */
  after?: string | null;
  queue: string;
  wait?: Duration | null;
}
export interface LoggedEvents {
  /**
   * The `after` of the next page, even if this page is empty.
   */
  cursor: string;
  events: LoggedEvent[];
}
export interface Event {
  /**
   * The retries granted so far.
   */
  attempt: number;
  /**
   * Only in an event log: what its `details` setting adds to a job's event, or the data of a `published` event.
   */
  details: unknown;
  event_type: EventType;
  id: string;
  last_error: string;
  occurred_at: string;
  queue: string;
  reason: string;
  state: State | null;
  /**
   * The job's name.
   */
  type: string;
}
/**
 * Returns an active job to the place that it had among the waiting jobs, without using up an attempt.
 */
export interface ReleaseJob {
  job: {
    id: string;
    queue: string;
  };
}
/**
 * Frees a deduplication key, so that the next add with that key makes a new job. The job that held the key goes on.
 */
export interface ReleaseKey {
  /**
   * Frees the key only if the job with this id holds it.
   */
  heldBy?: string | null;
  key: string;
  queue: string;
}
export interface Released {
  /**
   * Whether a job or a window held the key.
   */
  released: boolean;
}
/**
 * Returns a lease's job to the queue, without using up an attempt.
 */
export interface ReleaseLease {
  token: string;
}
/**
 * Removes a job.
 */
export interface RemoveJob {
  /**
   * `true` removes the job's descendants too. The call then fails if one of them is active.
   */
  descendants?: boolean | null;
  /**
   * `true` lets a parent that waits for the job go on without it.
   */
  detach?: boolean | null;
  /**
   * A job that is in none of these states is left as it is, and the call fails.
   */
  ifState?: Status[];
  job: {
    id: string;
    queue: string;
  };
}
/**
 * Removes the jobs that match a filter: by default all.
 */
export interface RemoveJobs {
  /**
   * Selects jobs. A job must match every field that is given. Leave out the fields that you do not need: `null` is
   * refused, because it could widen the filter without your noticing.
   */
  filter?: {
    /**
     * A JSON object, as text, whose keys are paths into the job's data: `{"customer.id":4711}`. Each path must lead to
     * exactly that value.
     */
    data?: string | null;
    group?: string | null;
    /**
     * A JSON object, as text. The job's `meta` must have each of its keys, with exactly that value.
     */
    meta?: string | null;
    name?: string | null;
    since?: Moment | null;
    states?: Status[] | null;
    /**
     * Text to search for in the job's id, data and `failedReason`. The search ignores letter case.
     */
    text?: string | null;
    until?: Moment | null;
  };
  /**
   * The most jobs to change.
   */
  limit?: number | null;
  queue: string;
}
/**
 * Removes a schedule and its pending run.
 */
export interface RemoveSchedule {
  key: string;
  queue: string;
}
/**
 * Extends a lease by its `lockDuration`, counting from now, and stores what its holder has to report.
 */
export interface RenewLease {
  duration?: Duration | null;
  /**
   * Lines for the job's logs.
   */
  logs?: string[] | null;
  /**
   * The progress message.
   */
  message?: string | null;
  /**
   * Chunks for the job's output, each any JSON value.
   */
  output?: unknown[] | null;
  /**
   * From 0 to 100.
   */
  progress?: number | null;
  /**
   * Numbers a lease's reports, from 1 up. A report that is sent again with its number is stored only once.
   */
  sequence?: number | null;
  token: string;
  wait?: Duration | null;
}
export interface Renewed {
  /**
   * Someone has cancelled the job, so its holder should stop and end the lease.
   */
  cancelled: boolean;
  until: string;
}
/**
 * Ends a pause.
 */
export interface ResumeQueue {
  /**
   * Only the jobs of this group.
   */
  group?: string | null;
  /**
   * Only the jobs of this name, rather than the whole queue.
   */
  jobName?: string | null;
  queue: string;
}
/**
 * Lets a paused schedule go on at its next tick. The ticks that it has missed are skipped.
 */
export interface ResumeSchedule {
  key: string;
  queue: string;
}
/**
 * Runs a finished job again.
 */
export interface RetryJob {
  /**
   * `true` forgets the job's steps, messages and output.
   */
  fromStart?: boolean | null;
  /**
   * Forgets the first step or scope of this name, and all the steps that began after it.
   */
  fromStep?: string | null;
  /**
   * A job that is in none of these states is left as it is, and the call fails.
   */
  ifState?: Status[];
  job: {
    id: string;
    queue: string;
  };
}
/**
 * Retries the jobs that match a filter. By default these are all the failed jobs, except those that were cancelled.
 */
export interface RetryJobs {
  /**
   * Selects jobs. A job must match every field that is given. Leave out the fields that you do not need: `null` is
   * refused, because it could widen the filter without your noticing.
   */
  filter?: {
    /**
     * A JSON object, as text, whose keys are paths into the job's data: `{"customer.id":4711}`. Each path must lead to
     * exactly that value.
     */
    data?: string | null;
    group?: string | null;
    /**
     * A JSON object, as text. The job's `meta` must have each of its keys, with exactly that value.
     */
    meta?: string | null;
    name?: string | null;
    since?: Moment | null;
    states?: Status[] | null;
    /**
     * Text to search for in the job's id, data and `failedReason`. The search ignores letter case.
     */
    text?: string | null;
    until?: Moment | null;
  };
  /**
   * The most jobs to change.
   */
  limit?: number | null;
  queue: string;
}
/**
 * Adds one of a schedule's jobs now. The schedule's regular runs are not affected.
 */
export interface RunSchedule {
  key: string;
  queue: string;
}
/**
 * Sends an unfinished job a message, for its `waitFor`.
 */
export interface SendMessage {
  /**
   * An idempotency key. The message is ignored if the job has already received a message with this id.
   */
  id?: string | null;
  /**
   * The `index` of the `waitFor` step that the message answers. If that wait has been answered or has ended, the
   * message is not sent, and the call fails.
   */
  ifStep?: number | null;
  job: {
    id: string;
    queue: string;
  };
  name: string;
  value?: Content;
}
/**
 * Takes consecutive numbers from a queue's counter, which starts at 1 and gives no number twice.
 */
export interface TakeNumbers {
  /**
   * 1 by default.
   */
  count?: number | null;
  queue: string;
}
export interface Numbers {
  first: number;
}
/**
 * Replaces an unfinished or failed job's data.
 */
export interface UpdateData {
  data: Content;
  /**
   * A job that is in none of these states is left as it is, and the call fails.
   */
  ifState?: Status[];
  job: {
    id: string;
    queue: string;
  };
}
/**
 * Changes some of a job's options. A waiting job whose `priority` or `lifo` is set takes a new place in the queue.
 */
export interface UpdateOptions {
  /**
   * A job that is in none of these states is left as it is, and the call fails.
   */
  ifState?: Status[];
  job: {
    id: string;
    queue: string;
  };
  /**
   * Any of `attempts`, `backoff`, `keepProgress`, `lifo`, `meta`, `priority`, `removeOnComplete` and `removeOnFail`.
   * A null removes the option.
   */
  opts: object;
}
/**
 * Sets a job's progress. Each attempt starts again from 0.
 */
export interface UpdateProgress {
  /**
   * Any JSON up to 64 KiB, which is read as the job's `progressDetails`.
   */
  details?: unknown;
  job: {
    id: string;
    queue: string;
  };
  message?: string | null;
  /**
   * From 0 to 100.
   */
  progress: number;
}
/**
 * Ends an active job's run without spending an attempt. The job runs again once its children have ended.
 */
export interface WaitForChildren {
  job: {
    id: string;
    queue: string;
  };
}

export const PERMISSIONS = {
  AddFlow: 'add',
  AddFlows: 'add',
  AddJob: 'add',
  AddJobs: 'add',
  AddLog: 'work',
  CancelJob: 'change',
  CancelJobs: 'change',
  ChangeDelay: 'change',
  ChangePriority: 'change',
  ClaimJobs: 'work',
  CleanQueue: 'change',
  ClearLogs: 'work',
  CollectMetrics: 'read',
  CompleteLease: 'work',
  CompleteLeases: 'work',
  ConfigureGroup: 'change',
  ConfigureQueue: 'change',
  ConfigureStore: 'change',
  CountInState: 'read',
  CountJobs: 'read',
  DetachJob: 'change',
  DiscardJob: 'change',
  DrainQueue: 'change',
  EraseJobs: 'change',
  FailLease: 'work',
  FindJobs: 'read',
  GetAuditLog: 'read',
  GetChildrenValues: 'payloads',
  GetGraph: 'read',
  GetGroupSettings: 'read',
  GetHistory: 'read',
  GetJob: 'read',
  GetJobCounts: 'read',
  GetKeyHolder: 'payloads',
  GetLease: 'payloads',
  GetLimiterUse: 'read',
  GetOldestWaitingAge: 'read',
  GetOverview: 'read',
  GetParent: 'read',
  GetQueue: 'read',
  GetSettings: 'read',
  GetStoreSettings: 'read',
  IsPaused: 'read',
  ListChildren: 'read',
  ListDependencies: 'read',
  ListFailures: 'payloads',
  ListGroups: 'read',
  ListJobs: 'read',
  ListOverviews: 'read',
  ListPauses: 'read',
  ListQueueNames: 'read',
  ListQueues: 'read',
  ListSchedules: 'read',
  ListSteps: 'read',
  ListWorkers: 'read',
  LocateJobs: 'read',
  MoveToDelayed: 'work',
  MoveToFailed: 'change',
  ObliterateQueue: 'change',
  PauseQueue: 'change',
  PauseSchedule: 'change',
  PeekJobs: 'read',
  PostponeJob: 'work',
  PromoteJob: 'change',
  PromoteJobs: 'change',
  PublishEvent: 'add',
  ReadEvents: 'read',
  ReleaseJob: 'work',
  ReleaseKey: 'change',
  ReleaseLease: 'work',
  RemoveJob: 'change',
  RemoveJobs: 'change',
  RemoveSchedule: 'change',
  RenewLease: 'work',
  ResumeQueue: 'change',
  ResumeSchedule: 'change',
  RetryJob: 'change',
  RetryJobs: 'change',
  RunSchedule: 'change',
  SendMessage: 'add',
  TakeNumbers: 'add',
  UpdateData: 'change',
  UpdateOptions: 'change',
  UpdateProgress: 'work',
  WaitForChildren: 'work',
} as const;
