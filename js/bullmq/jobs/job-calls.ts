// Runs a call on a stored job, and turns Conveyor's refusals into the errors that BullMQ gives for that call.
// `call` is BullMQ's name for the call, with which its error messages end.
import * as Core from '@conveyor/core';
import { hasCode, refusals } from '../errors.js';
import type { QueueLink } from '../store/queue-link.js';
import type { Hold } from './held-jobs.js';
import { stateOf } from './job-fields.js';
import { ManualLease } from './manual-leases.js';

/** With this token BullMQ does not check who holds the job. */
export const ANY_TOKEN = '0';

/** `native` is `null` if the job does not exist. `neededState` is the state that BullMQ names if the job is in another. */
export async function changeJob<Value>(
  id: string,
  call: string,
  native: Core.Job | null,
  change: (native: Core.Job) => Promise<Value>,
  neededState?: string,
): Promise<Value> {
  try {
    if (native !== null) return await change(native);
  } catch (error) {
    if (error instanceof Core.InvalidJobStateError && neededState)
      throw refusals.otherState(id, neededState, call);
    if (!hasCode(error, 'job_not_found')) throw error;
  }
  throw refusals.noJob(id, call);
}

/** Calls `use` with the hold that `token` has on an active job, whichever process claimed the job. */
export async function withHold<Value>(
  link: QueueLink,
  id: string,
  call: string,
  token: string | undefined,
  use: (hold: Hold) => Promise<Value>,
): Promise<Value> {
  const isUnchecked = token === undefined || token === ANY_TOKEN;
  const local = link.held.get(id);
  let hold = local?.isOver === false && (isUnchecked || local.token === token) ? local : undefined;
  try {
    if (hold === undefined && !isUnchecked) {
      const native = await link.native.getJob(id);
      if (native?.state === 'active') hold = await ManualLease.find(link, native, token, call);
    }
    if (hold !== undefined) return await use(hold);
  } catch (error) {
    if (!hasCode(error, 'lock_lost')) throw error;
  }
  const state = stateOf(await link.native.getJob(id));
  if (state === 'unknown') throw refusals.noJob(id, call);
  throw isUnchecked && state !== 'active'
    ? refusals.otherState(id, 'active', call)
    : refusals.noLock(id, call);
}
