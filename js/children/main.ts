// The program that a child process runs. Its argument is its parent's id.
import { join } from 'node:path';
import { Worker as Thread } from 'node:worker_threads';
import { describe } from '../thrown.js';
import { Channel } from './channel.js';
import { loadHandlers } from './load.js';
import { killDescendants } from './process-tree.js';
import type { ChildMethods, ParentMethods } from './protocol.js';
import { Runner } from './runner.js';

let runner: Runner;

const methods: ChildMethods = {
  async load(setup) {
    const { handler, names, errors } = await loadHandlers(setup.module, setup.errors);
    runner = new Runner(parent, setup, handler, errors);
    return names;
  },
  run: (...args) => runner.run(...args),
  abort: (run, code) => runner.find(run)?.abort(code),
  answers: (run, answers) => runner.answer(run, answers),
  perform: (step) => runner.perform(step),
  notice: (...notice) => runner.store.notice(...notice),
  exit: () => process.exit(),
};

const parent = new Channel<ParentMethods>((message) => process.send?.(message, () => {}), methods);

// With none of this process's flags, which may load a whole application.
new Thread(join(__dirname, 'watchdog.js'), {
  workerData: Number(process.argv[2]),
  execArgv: [],
  env: {},
}).unref();

/** Taken before the handler's module loads, which may replace the timers. */
const nextTurn = setImmediate;

// Node emits all the messages of one read before any promise callback runs. A run could then be resumed before it had
// taken in the reply that suspended it, so each message gets a turn of the event loop.
process
  .on('message', (message) => nextTurn(() => parent.receive(message)))
  .on('disconnect', () => process.exit())
  .on('uncaughtExceptionMonitor', (error) => parent.tell('dying', describe(error).message))
  .on('exit', () => killDescendants(process.pid));
