// The options for changing one job.
import type { JobOptions } from './job-options.js';
import type { JobStatus } from './job-search.js';

export interface ChangeOptions {
  /** The call rejects with the code `invalid_job_state`, and changes nothing, unless the job is in one of these states. */
  ifState?: readonly JobStatus[];
}

export interface RetryOptions extends ChangeOptions {
  /** Forgets the recorded steps, the messages and the output. */
  fromStart?: boolean;
  /** Forgets the first step or scope of this name, and all the steps that began after it. */
  fromStep?: string;
}

export interface RemoveOptions extends ChangeOptions {
  /** A parent that waits for the job goes on without it. By default the removal counts as the job's failure. */
  detach?: boolean;
  /** Removes the job's descendants too. If one of them is active, the call rejects with the code `conflict`. */
  descendants?: boolean;
}

/** The options that can be changed after the add. A `null` removes an option. */
export type OptionChanges = {
  [Name in
    | 'attempts'
    | 'backoff'
    | 'keepProgress'
    | 'lifo'
    | 'meta'
    | 'priority'
    | 'removeOnComplete'
    | 'removeOnFail']?: JobOptions[Name] | null;
};
