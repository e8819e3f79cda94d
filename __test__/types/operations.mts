import { createServer } from 'node:http';
import { adminHandler, type Job, MemoryStore, Queue, toNodeHandler } from '@conveyor/core';
import { typeOf } from './expect.cjs';

const store = new MemoryStore();
const queue = new Queue<{ customer: number }, string>('invoices', { store });

const page = await queue.findJobs({
  states: ['failed', 'cancelled'],
  since: '8h',
  until: new Date(),
  text: '4711',
});
typeOf(page.jobs).is<Job<{ customer: number }, string>[]>();
typeOf(page.cursor).is<string | null>();
queue.findJobs({ name: 'send', group: 'acme', since: Date.now(), limit: 10, cursor: page.cursor });
queue.findJobs();
// @ts-expect-error: not a state
queue.findJobs({ states: ['done'] });

typeOf(queue.retryJobs({ states: ['cancelled'], limit: 10 })).is<Promise<number>>();
queue.retryJobs({ state: 'completed' });
typeOf(queue.cancelJobs({ group: 'acme' })).is<Promise<number>>();
typeOf(queue.removeJobs({ until: '30 days' })).is<Promise<number>>();
// @ts-expect-error: a bulk action has no pages
queue.removeJobs({ cursor: 'a' });

typeOf(queue.count('cancelled')).is<Promise<number>>();
// @ts-expect-error: a job's state is still `failed`
page.jobs[0].state === 'cancelled';
typeOf(queue.getOldestWaitingAge()).is<Promise<number>>();

const [step] = await queue.getHistory({ since: '1 day', step: '1h' });
typeOf(step.at).is<Date>();
typeOf(step.cancelled).is<number>();
typeOf(step.waitMs.p95).is<number | null>();
// @ts-expect-error: it needs a start
queue.getHistory({ step: '1h' });

const [failure] = await queue.getFailures();
typeOf(failure.error).is<string | null>();
typeOf(failure.lastAt).is<Date>();

const [worker] = await store.listWorkers();
typeOf(worker.names).is<string[] | null>();
typeOf(worker.seenAt).is<Date>();

const handler = adminHandler(store, { basePath: '/ops', readOnly: true });
typeOf(handler(new Request('http://app.test/ops/'))).is<Promise<Response>>();
createServer(toNodeHandler(handler));
// @ts-expect-error: the application's login guards it
adminHandler(store, { authTokens: ['secret'] });
