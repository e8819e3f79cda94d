// A processor in a child process. The child has no store of its own, so its job works through the native job alone.
import type * as Core from '@conveyor/core';
import { isMovedJobError, WaitingError } from '../errors.js';
import { Children } from '../jobs/children.js';
import { fieldsOf, toJobJson } from '../jobs/job-fields.js';
import { storeLogLine, storeProgress } from '../jobs/reporting.js';
import { parseQueueName, qualify } from '../store/queue-names.js';
import type { SandboxedJob } from '../types/job-data.js';

export type SandboxedProcessor = (job: SandboxedJob, token?: string, signal?: AbortSignal) => unknown;

/** Tells the worker that the job has been moved already. */
export const MOVED_IN_SANDBOX = 'The job has been moved by its sandboxed processor';

export function toHandler(process: SandboxedProcessor): Core.Handler {
  return async (native, signal) => {
    // A move ends the lease, so it waits until the processor has ended, which may still change the job after the call.
    let move: (() => Promise<unknown>) | undefined;
    const job = sandboxedJob(native, (how) => {
      move = how;
    });
    try {
      const result = await process(job, native.lockedBy ?? undefined, signal);
      if (move === undefined) return result;
    } catch (thrown) {
      if (move === undefined || !isMovedJobError(thrown)) throw thrown;
    }
    await move();
    throw new WaitingError(MOVED_IN_SANDBOX);
  };
}

function sandboxedJob(native: Core.Job, leave: (how: () => Promise<unknown>) => void): SandboxedJob {
  const [{ prefix, name: queueName }, fields] = [parseQueueName(native.queueName), fieldsOf(native)];
  const job: SandboxedJob = {
    conveyor: native,
    ...toJobJson({ ...fields, id: native.id, name: native.name, data: null }),
    data: native.data,
    failedReason: fields.failedReason,
    returnValue: fields.returnvalue,
    prefix,
    queueName,
    queueQualifiedName: qualify(native.queueName),
    async updateData(data) {
      job.data = data;
      await native.updateData(data);
    },
    async updateProgress(progress) {
      job.progress = progress;
      await storeProgress(native, progress);
    },
    log: (line) => storeLogLine(native, line, fields.opts.keepLogs),
    getChildrenValues: async () => (await Children.read(native)).values(),
    getIgnoredChildrenFailures: async () => (await Children.read(native)).ignoredFailures(),
    getDependencies: async (pages) => (await Children.read(native)).list(pages),
    getDependenciesCount: async (types) => (await Children.read(native)).counts(types),
    moveToDelayed: async (timestamp) => leave(() => native.moveToDelayed(new Date(timestamp))),
    moveToWait: async () => leave(() => native.release()),
    async moveToWaitingChildren(_token, opts) {
      const waits = (await Children.read(native)).keepWaiting(native.id, opts?.child);
      if (waits) leave(() => native.waitForChildren());
      return waits;
    },
  };
  return Object.defineProperty(job, 'conveyor', { enumerable: false });
}
