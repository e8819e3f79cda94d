// The entry point of a child process. Its arguments are the parent's process id and the id of their IPC channel.
// A handler's module may import nothing but a definition from the client's entry, which needs this one.
import './api/definitions/define-queue.js';
import { createHandlerJob, type Job } from './api/job.js';
import { describe } from './bridge/describe-error.js';
import { Channel } from './runtime/children/channel.js';
import { contain } from './runtime/children/containment.js';
import { pendingSignalsDelivered } from './runtime/children/interruption.js';
import { loadHandlers } from './runtime/children/load-handlers.js';
import type { ChildMethods, ParentMethods } from './runtime/children/protocol.js';
import { Runner } from './runtime/children/runner.js';
import { RESTART_SIGNAL, STOP_SIGNALS } from './runtime/children/signals.js';
import { writeOutputAtOnce } from './runtime/children/stdio.js';

/**
 * How long to wait for spans to be exported. It is less than the parent allows for an exit, so that `exit` listeners
 * still run.
 */
const MAX_FLUSHING_MS = 2000;

// These are taken before the handler's module loads, which may replace them.
const [nextTurn, later, send] = [setImmediate, setTimeout, process.send?.bind(process)];

const containment = contain(Number(process.argv[2]));

let runner: Runner<Job> | undefined;
let tracing: typeof import('./integrations/trace-context.js') | undefined;
/** Once this is set, the child accepts no further job. */
let isUnusable = false;
/** Whether the last uncaught error came from work that an earlier job left running. */
let isHitByLeftover = false;

const methods: ChildMethods = {
  async load(setup) {
    const { handler, names, errors } = await loadHandlers<Job>(setup.module, setup.errors);
    if (setup.isTraced) tracing = require('./integrations/trace-context.js');
    runner = new Runner(parent, setup, handler, createHandlerJob, errors, tracing?.carrier);
    return names;
  },
  ping: () => !isUnusable,
  hasDescendants: containment.hasDescendants,
  async run(...args) {
    if (isUnusable || runner === undefined) throw new Error("The handler's process takes no more jobs");
    parent.tell('begun');
    const results = await runner.run(...args);
    // If a stop signal caused the failure, the parent must hear about the signal before it gets the result.
    if (results.some((result) => 'error' in result)) await pendingSignalsDelivered();
    return results;
  },
  abort: (run, code) => runner?.find(run)?.abort(code),
  answers: (run, answers) => runner?.answer(run, answers),
  perform: async (...args) => runner?.perform(...args),
  notice: (...notice) => runner?.store.notice(...notice),
  exit() {
    const exit = () => process.exit();
    if (tracing === undefined) return exit();
    later(exit, MAX_FLUSHING_MS);
    tracing.flushSpans().then(exit, exit);
  },
};

const parent = new Channel<ParentMethods>(process.argv[3], (message) => send?.(message, () => {}), methods);

function markUnusable(reason: 'interrupted' | 'unusable'): void {
  isUnusable = true;
  parent.tell(reason);
}

function onStopSignal(): void {
  if (runner) runner.isSignalled = true;
  markUnusable('interrupted');
}

function onUncaught(error: unknown, origin: string): void {
  const { message, stack } = describe(error);
  isHitByLeftover = runner?.isInLeftover === true;
  const isHandled = process.listenerCount('uncaughtException') > 0;
  // An uncaught exception may have interrupted a callback that the running job is waiting for, so that job cannot
  // safely continue. An unhandled rejection interrupts nothing.
  const isHarmless = isHitByLeftover && (origin === 'unhandledRejection' || !runner?.isBusy);
  if (!isHarmless || isHandled) {
    parent.tell('dying', message);
    return;
  }
  isHitByLeftover = false;
  process.once('uncaughtException', () => {});
  parent.tell('log', 'error', `A handler left work behind, which failed: ${stack ?? message}`);
  markUnusable('unusable');
}

function onExit(): void {
  if (isHitByLeftover || runner?.isInLeftover) markUnusable('interrupted');
}

// These listeners are prepended, because one of the application's listeners may exit the process immediately.
for (const signal of STOP_SIGNALS) process.prependListener(signal, onStopSignal);
process.on(RESTART_SIGNAL, () => {});

// Messages that a handler's libraries send are dropped. They are meant for a process manager, and Node itself would act
// on some of them in the parent.
process.send = (...args: unknown[]) => {
  const callback = args.at(-1);
  if (typeof callback === 'function') process.nextTick(callback, null);
  return true;
};

writeOutputAtOnce();

// Node emits all the messages of one IPC read before any promise callback runs. A run could then be resumed before it
// had processed the reply that suspended it, so each message is handled in its own turn of the event loop.
process
  .on('message', (message) => nextTurn(() => parent.receive(message)))
  .on('disconnect', () => process.exit())
  .on('uncaughtExceptionMonitor', onUncaught)
  .on('exit', onExit);
