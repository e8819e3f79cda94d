import type { Moment } from './time.js';

/** A change that came through the HTTP API, the dashboard or the CLI. */
export interface AuditEntry {
  at: Date;
  /** The name of the token or the user. */
  actor: string;
  /** The name of the operation, such as `'RetryJobs'`. */
  action: string;
  queueName: string | null;
  jobId: string | null;
  /** What selected the jobs, the schedule or the pause. Text that was searched for is left out. */
  filter: Record<string, unknown> | null;
  /** How many jobs a bulk change has changed. It is `null` for other changes, and for one that was cut off. */
  count: number | null;
}

export interface AuditLogOptions {
  since?: Moment;
  /** From 1 to 1,000. Default: 100. */
  limit?: number;
  /** The `cursor` of the page before. */
  cursor?: string | null;
}
