// The program behind startProcess(): runs the functions that the test sends.
import { runInThisContext } from 'node:vm';
import * as conveyor from '@conveyor/core';
import { storeAt } from './classes.mjs';
import { Mailbox } from './mailbox.mjs';
import * as signals from './signals.mjs';

const inbox = new Mailbox();
process.on('message', ([type, value]) => inbox.put(type, value));
// Workers would keep an orphan running for ever.
process.on('disconnect', () => process.exit(1));

/** Resolves with the value of the parent's next `tell(type, value)`. */
const told = (type) => inbox.next(type);

const report = (type, value) => void process.send([type, value]);

const compile = (source) => runInThisContext(`(${source})`);
const load = (url) => import(url);

/** A function may also keep things here for a later one. */
const context = { ...conveyor, ...signals, report, told, load, storeAt, open, work, observe };

async function open(url, options) {
  context.store = await conveyor.openStore(url, options);
  context.queue = new conveyor.Queue('jobs', { store: context.store });
}

function work(source, options, queueName = 'jobs') {
  const handler = compile(source);
  const worker = new conveyor.Worker(queueName, (job, signal) => handler(job, signal, context), {
    store: context.store,
    ...options,
  });
  const plain = (job) => job.toJSON?.() ?? job;
  for (const name of ['active', 'cancelled', 'stalled']) worker.on(name, (job) => report(name, plain(job)));
  for (const name of ['completed', 'failed']) worker.on(name, ({ job }) => report(name, plain(job)));
  context.worker = worker;
}

function observe(id) {
  const update = (type) => (job, value) => report('update', { type, job, value });
  const outcome = (type) => (job, value) => {
    update(type)(job, value);
    report('outcome', { type, job, value });
  };
  context.queue.observe(id).subscribe({
    onNotFound: update('not-found'),
    onActive: update('active'),
    onProgress: update('progress'),
    onWaiting: update('waiting'),
    onCompleted: outcome('completed'),
    onFailed: outcome('failed'),
    onCancelled: outcome('cancelled'),
  });
}

async function answer({ reply, source, args }) {
  try {
    report(reply, { value: await compile(source)(context, ...args) });
  } catch ({ name, code, message, stack }) {
    report(reply, { error: { name, code, message, stack } });
  }
}

const serve = async () => {
  for (;;) answer(await told('run'));
};
// Not awaited: an unsettled top-level await would turn a clean exit into code 13.
serve();
