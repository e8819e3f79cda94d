// Stores the progress and the log lines that a processor reports.

import type * as Core from '@conveyor/core';
import type { JobProgress } from '../types/job-data.js';

/** A percentage is stored as the job's progress, which the dashboard draws. Any other value is stored as its details. */
export function storeProgress(job: Core.Job, progress: JobProgress): Promise<unknown> {
  const isPercentage = typeof progress === 'number' && progress >= 0 && progress <= 100;
  const keeping = job.opts.keepProgress ? undefined : job.updateOptions({ keepProgress: true });
  // If the job cannot be changed, the report says so itself.
  keeping?.catch(() => {});
  return isPercentage ? job.updateProgress(progress) : job.updateProgress(0, undefined, progress);
}

/** Appends a line to the job's log. With `keep`, only that many of the newest lines stay. */
export function storeLogLine(job: Core.Job, line: string, keep: number | undefined): Promise<unknown> {
  return Promise.all([job.log(String(line)), keep && job.clearLogs({ keep })]);
}
