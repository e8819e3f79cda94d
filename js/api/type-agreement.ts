// Makes `tsc` fail when a public type and its counterpart in `src/api` drift apart. Nothing imports this file.
//
// The public types are written out rather than derived, so that an editor shows users plain members with their own
// comments. A conversion or a call alone would miss a field that only one side has, because TypeScript allows extra
// fields in a value that is spread or passed on.
import type { RequestOf } from '../bridge/operations.js';
import type { RetryOptions } from '../model/change-options.js';
import type { AttemptLog, FailedCode, JobCounts, JobData, JobState, Schedule } from '../model/job-data.js';
import type {
  BulkFilter,
  ChildrenOptions,
  FindOptions,
  JobFilter,
  JobStatus,
  PageOptions,
} from '../model/job-search.js';
import type * as Api from '../model/operations.js';
import type { StepData, StepError, StepKind } from '../model/step-types.js';
import type {
  FailureCount,
  GroupInfo,
  HistoryOptions,
  HistoryStep,
  PauseInfo,
  Percentiles,
  QueueInfo,
  QueueOverview,
  WorkerInfo,
} from '../model/telemetry.js';
import type { Duration, Moment } from '../model/time.js';
import type { ClaimOptions } from './lease.js';
import type { PauseOptions, PauseScope } from './queue-types.js';

/** The compiler's error names the fields or values that differ. */
type None<Differences extends never> = Differences;

type OnlyInOne<A, B> = Exclude<A, B> | Exclude<B, A>;

/** JSON has text where a public type has a `Date`. */
type AsJson<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: AsJson<T[Key]> } : T;

type FieldsThatDiffer<A, B> = {
  [Key in keyof A & keyof B]-?: [A[Key], B[Key]] extends [B[Key], A[Key]] ? never : Key;
}[keyof A & keyof B];

/** Both types must have the same fields. A field in `Narrowed` may be more precise in the public type. */
type ReplyDrift<Ours, Reply, Narrowed extends keyof Ours = never> =
  | OnlyInOne<keyof Ours, keyof Reply>
  | Exclude<FieldsThatDiffer<AsJson<Ours>, Reply>, Narrowed>
  | FieldsThatDoNotFit<Pick<AsJson<Ours>, Narrowed & keyof AsJson<Ours>>, Reply>;

type FieldsThatDoNotFit<Ours, Theirs> = {
  [Key in keyof Ours & keyof Theirs]-?: Ours[Key] extends Theirs[Key] ? never : Key;
}[keyof Ours & keyof Theirs];

/** Both types must have the same fields, and the request must take every value that the public type allows. */
type RequestDrift<Ours, Request> = OnlyInOne<keyof Ours, keyof Request> | FieldsThatDoNotFit<Ours, Request>;

/** `Queue` and `Job` fill in the queue and the job themselves. */
type FieldsOf<Name extends keyof Api.Operations> = Omit<RequestOf<Name>, 'queue' | 'job'>;

/** The public types have a filter's fields beside the other options, whereas a request nests the filter. */
type Flat<Request extends { filter?: object }> = Omit<Request, 'filter'> & NonNullable<Request['filter']>;

export type Unions = [
  None<OnlyInOne<JobState, Api.State>>,
  None<OnlyInOne<JobStatus, Api.Status>>,
  None<OnlyInOne<FailedCode, Api.FailureCode>>,
  None<OnlyInOne<Duration, Api.Duration>>,
  None<OnlyInOne<AsJson<Moment>, Api.Moment>>,
  // A list of steps leaves out the records of scopes.
  None<OnlyInOne<StepKind | 'scope', Api.StepKind>>,
];

/** The generated type does not show that these are mostly left out. */
type OnlyOverHttp = 'contentHidden' | 'hasSteps' | 'stepsToUndo' | 'undoing';

export type Replies = [
  None<ReplyDrift<Omit<JobData, OnlyOverHttp>, Omit<Api.JobData, OnlyOverHttp>, 'opts'>>,
  None<ReplyDrift<AttemptLog, Api.AttemptLog>>,
  None<ReplyDrift<JobCounts, Api.Counts>>,
  None<ReplyDrift<Schedule, Api.ScheduleData, 'opts'>>,
  // A step's error is compared apart, because its `code` is optional only in the public type.
  None<ReplyDrift<Omit<StepData, 'error'>, Omit<Api.StepData, 'error'>, 'kind' | 'key'>>,
  None<ReplyDrift<StepError, Api.StepErrorData, 'code'>>,
  None<ReplyDrift<Percentiles, Api.Percentiles>>,
  None<ReplyDrift<HistoryStep, Api.HistoryStep>>,
  None<ReplyDrift<FailureCount, Api.FailureInfo>>,
  None<ReplyDrift<WorkerInfo, Api.WorkerInfo>>,
  None<ReplyDrift<QueueInfo, Api.QueueInfo>>,
  None<ReplyDrift<QueueOverview, Omit<Api.Overview, 'counting'>>>,
  None<ReplyDrift<GroupInfo, Api.GroupInfo, 'settings'>>,
  None<ReplyDrift<PauseInfo, Api.PauseInfo>>,
];

/** A filter's `meta` and `data` travel as JSON text. */
type Encoded<Filter> = Omit<Filter, 'meta' | 'data'> & { meta?: string; data?: string };

export type Requests = [
  None<RequestDrift<Encoded<FindOptions>, Omit<Flat<FieldsOf<'FindJobs'>>, 'payloads'>>>,
  None<RequestDrift<Encoded<JobFilter>, NonNullable<FieldsOf<'CountJobs'>['filter']>>>,
  None<RequestDrift<Encoded<BulkFilter>, Flat<FieldsOf<'RetryJobs'>>>>,
  None<RequestDrift<Encoded<BulkFilter>, Flat<FieldsOf<'CancelJobs'>>>>,
  None<RequestDrift<Encoded<BulkFilter>, Flat<FieldsOf<'RemoveJobs'>>>>,
  None<RequestDrift<PageOptions, FieldsOf<'ListGroups'>>>,
  None<RequestDrift<ChildrenOptions, FieldsOf<'ListChildren'>>>,
  None<RequestDrift<HistoryOptions, FieldsOf<'GetHistory'>>>,
  None<RequestDrift<PauseOptions, FieldsOf<'PauseQueue'>>>,
  None<RequestDrift<PauseScope, FieldsOf<'ResumeQueue'>>>,
  None<RequestDrift<PauseScope, FieldsOf<'IsPaused'>>>,
  None<RequestDrift<Omit<ClaimOptions, 'signal'>, FieldsOf<'ClaimJobs'>>>,
  None<RequestDrift<RetryOptions, FieldsOf<'RetryJob'>>>,
];
