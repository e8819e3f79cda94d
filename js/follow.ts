// One subscription to one job. Observers, iterators and waiters are all made of it.
import type { Connection } from './connection.js';
import {
  closedError,
  JobCancelledError,
  JobFailedError,
  JobNotFoundError,
  WaitTimeoutError,
} from './errors.js';
import { natively } from './native.js';
import { pump } from './pump.js';
import { DATA, RESULT, type Row, storyOf } from './wire.js';

/** Queue, id and, to pin one job among those that have had the id, its row. */
export type JobRef = [queue: string, id: string, seq: number | null];

export type Update =
  | [type: 'active' | 'progress' | 'waiting' | 'completed' | 'failed' | 'cancelled', row: Row]
  | [type: 'notFound' | 'closed', row: null];

const LONGEST_TIMER = 2 ** 31 - 1;

export function isLast(type: Update[0]): boolean {
  return type === 'completed' || type === 'failed' || type === 'cancelled' || type === 'closed';
}

/** Returns a function that ends the subscription. It also ends by itself, just before its last update. */
export function follow(
  connection: Connection,
  job: JobRef,
  onUpdate: (...update: Update) => void,
  isOutcomeOnly = false,
): () => void {
  const { native } = connection;
  const handle = pump.newHandle();
  natively(() => native.observe(handle, job[0], job[1], job[2], isOutcomeOnly));
  let data: unknown;
  const stop = () => {
    if (!pump.receivers.delete(handle)) return;
    connection.observers.delete(onClosed);
    native.unobserve(handle);
    pump.release();
  };
  const notice = (type: string, value: unknown) => {
    const row = value as Row | null;
    if (row !== null && row.length > DATA) data = row[DATA];
    else if (row !== null) row[DATA] = data;
    if (isLast(type as Update[0])) stop();
    (onUpdate as (type: string, row: Row | null) => void)(type, row);
  };
  const onClosed = () => notice('closed', null);
  pump.receivers.set(handle, { notice });
  connection.observers.add(onClosed);
  pump.hold();
  return stop;
}

/** Why a subscription has no job to report on. */
export function absence(type: 'notFound' | 'closed', [queue, id]: JobRef): Error {
  if (type === 'closed') return closedError('store');
  return new JobNotFoundError(`Job ${JSON.stringify(id)} not found in queue ${JSON.stringify(queue)}`);
}

export function waitForResult<R>(connection: Connection, job: JobRef, ttl?: number): Promise<R> {
  return new Promise((resolve, reject) => {
    let timer: NodeJS.Timeout | undefined;
    const onOutcome: (...update: Update) => void = (type, row) => {
      if (row === null) reject(absence(type, job));
      else if (type === 'completed') resolve(row[RESULT] as R);
      else if (type === 'failed') reject(new JobFailedError(storyOf(row).failedReason ?? 'Job failed'));
      else reject(new JobCancelledError());
      if (timer !== undefined) clearTimeout(timer);
      stop();
    };
    const stop = follow(connection, job, onOutcome, true);
    const giveUpAfter = (ms: number) => {
      timer = setTimeout(
        () => {
          if (ms > LONGEST_TIMER) return giveUpAfter(ms - LONGEST_TIMER);
          stop();
          reject(new WaitTimeoutError(`waitUntilFinished timed out after ${ttl}ms`));
        },
        Math.min(ms, LONGEST_TIMER),
      );
    };
    if (ttl !== undefined) giveUpAfter(ttl);
  });
}
