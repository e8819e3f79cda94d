// Subscriptions to a single job. Observers, async iterators and `waitUntilFinished` are all built on them.

import {
  closedError,
  JobCancelledError,
  JobFailedError,
  JobNotFoundError,
  WaitTimeoutError,
} from '../model/errors.js';
import { DATA, type Row } from '../model/job-row.js';
import type { Duration } from '../model/time.js';
import { toMilliseconds } from './encode.js';
import type { StoreLink } from './store-link.js';
import { after } from './timers.js';
import type { JobRef } from './wire.js';

export type Update =
  | [type: 'active' | 'progress' | 'waiting' | 'completed' | 'failed' | 'cancelled', row: Row]
  | [type: 'notFound' | 'closed', row: null];

export function subscribeToJob(
  connection: StoreLink,
  job: JobRef,
  onUpdate: (...update: Update) => void,
): () => void {
  let data: unknown;
  return connection.subscribe(job, false, (type, value) => {
    const row = value as Row | null;
    if (row !== null && row.length > DATA) data = row[DATA];
    else if (row !== null) row[DATA] = data;
    (onUpdate as (type: string, row: Row | null) => void)(type, row);
  });
}

/**
 * The error for a subscription that cannot report on its job, because the job does not exist or the store is closed.
 */
export function missingJobError(type: 'notFound' | 'closed', { queue, id }: JobRef): Error {
  if (type === 'closed') return closedError('store');
  return new JobNotFoundError(`Job ${JSON.stringify(id)} not found in queue ${JSON.stringify(queue)}`);
}

export function waitForResult<R>(connection: StoreLink, job: JobRef, ttl?: Duration): Promise<R> {
  return new Promise((resolve, reject) => {
    const patience = ttl === undefined ? ttl : toMilliseconds('ttl', ttl);
    let cancelTimer: (() => void) | undefined;
    const stop = connection.subscribe(job, true, (type, value) => {
      cancelTimer?.();
      if (type === 'completed') resolve(value as R);
      else if (type === 'failed') reject(new JobFailedError((value as string | null) ?? 'Job failed'));
      else if (type === 'cancelled') reject(new JobCancelledError());
      else {
        stop();
        reject(missingJobError(type === 'closed' ? type : 'notFound', job));
      }
    });
    if (patience === undefined) return;
    const giveUp = () => {
      stop();
      reject(new WaitTimeoutError(`waitUntilFinished timed out after ${patience}ms`));
    };
    cancelTimer = connection.clock?.after(patience, giveUp) ?? after(patience, giveUp);
  });
}
