// What must happen to the child of a `job.call` before it is added: its schema's check, and middleware.
import { pendingCheck } from './definitions/pending.js';
import { checkObject } from './encode.js';
import type { Home, Job } from './job.js';
import type { Run } from './run.js';
import { callRequest } from './steps/requests.js';
import type { Request } from './steps/steps.js';
import type { CallJob, StepData } from './types.js';

/** For each name, the states of the calls that earlier runs recorded and this one has not reached, last first. */
export type EarlierCalls = Promise<Map<string, StepData['state'][]>>;

export function prepareCall(home: Home, run: Run, job: Job, name: string, child: CallJob): Request {
  const { warnings } = home.connection;
  const wrap = home.hooks?.call;
  const check = pendingCheck(checkObject('child', child));
  if (wrap === undefined && check === undefined) return callRequest(name, child, warnings);
  const entry = { ...child, queueName: child.queueName ?? job.queueName };
  return async () => {
    const [isNew] = await Promise.all([wrap && addsChild(run, job, name), check]);
    return callRequest(name, wrap && isNew ? await wrap(entry) : entry, warnings);
  };
}

/** A replay adds nothing, so middleware must not see it. A call that failed may be made afresh. */
async function addsChild(run: Run, job: Job, name: string): Promise<boolean> {
  run.earlierCalls ??= job.getSteps().then(callsByName);
  const state = (await run.earlierCalls).get(name)?.pop();
  return state === undefined || state === 'failed';
}

function callsByName(steps: StepData[]): Awaited<EarlierCalls> {
  const calls: Awaited<EarlierCalls> = new Map();
  for (const { kind, name, state } of steps.reverse()) {
    if (kind === 'call' && !calls.get(name)?.push(state)) calls.set(name, [state]);
  }
  return calls;
}
