import { type Job, type Jsonified, MemoryStore, Queue, SqliteStore, TestClock, Worker } from '@conveyor/core';
import { typeOf } from './expect.cjs';

const clock = new TestClock(new Date('2030-01-01'));
const store = new MemoryStore({ clock });

new Worker<{ to: string }, number>(
  'onboarding',
  async (job) => {
    // A step's result is inferred from its function.
    typeOf(await job.step('count', () => job.data.to.length)).is<number>();
    typeOf(await job.step('load', async () => ({ plan: 'pro', seats: [1] }))).is<{
      plan: string;
      seats: number[];
    }>();
    await job.step('signal', (signal) => typeOf(signal).is<AbortSignal>());
    await job.step('options', () => {}, {
      attempts: 5,
      backoff: { type: 'fixed', delay: '1s' },
      timeout: '1m',
    });
    // @ts-expect-error: a promise is not a function
    await job.step('eager', Promise.resolve(1));
    // @ts-expect-error: misspelt option
    await job.step('typo', () => {}, { atempts: 5 });

    await job.sleep('nap', '3 days');
    await job.sleep('nap', new Date());
    // @ts-expect-error: no duration
    await job.sleep('nap');

    typeOf(await job.waitFor('word')).is<unknown>();
    typeOf(await job.waitFor<string>('word', { timeout: '1h' })).is<string | undefined>();

    typeOf(await job.call('pdf', { name: 'render', data: 1 })).is<unknown>();
    typeOf(
      await job.call<string>('pdf', { queueName: 'pdfs', name: 'render', data: 1, opts: { attempts: 2 } }),
    ).is<string>();
    // @ts-expect-error: the child has no name
    await job.call('pdf', { data: 1 });

    return job.step('last', () => 1);
  },
  { store },
);

const queue = new Queue('onboarding', { store });
const job = await queue.add('user', {});
await job.send('approved');
await queue.observe(job.id).send('approved', { plan: 'pro' }, { id: 'click-1' });
await job.retry({ fromStart: true });
await job.retry({ fromStep: 'charge' });
// @ts-expect-error: a step is given by its name
await job.retry({ fromStep: 2 });
typeOf(job.unreadMessages).is<number>();
typeOf(job.waitingFor).is<string[]>();

for (const step of await job.getSteps()) {
  typeOf(step.kind).is<'step' | 'sleep' | 'waitFor' | 'call' | 'throttle' | 'race' | 'patch' | 'undo'>();
  typeOf(step.state).is<'running' | 'waiting' | 'completed' | 'failed' | 'cancelled'>();
  typeOf(step.startedAt).is<Date>();
  typeOf(step.endedAt).is<Date | null>();
  typeOf(step.scope).is<string[]>();
  typeOf(step.key).is<string | number | null>();
  typeOf(step.child?.id).is<string | undefined>();
  typeOf(step.timedOut).is<boolean>();
  typeOf(step.result).is<unknown>();
  typeOf(step.error?.message).is<string | undefined>();
}

typeOf(clock.now()).is<Date>();
await clock.advance('3 days', { patience: 50 });
await clock.settle();
// @ts-expect-error: only the memory store takes a clock
new SqliteStore({ filename: 'jobs.db', clock });

// What JSON leaves of a result
declare const running: Job<{ month: number }>;
declare function stored<T>(): Jsonified<T>;

typeOf(await running.step('now', () => new Date())).is<string>();
typeOf(
  await running.step('nested', async () => ({ order: { at: new Date(), lines: [{ due: new Date() }] } })),
).is<{
  order: { at: string; lines: { due: string }[] };
}>();
typeOf(await running.step('nothing', () => {})).is<void>();
typeOf(await running.step('nothing', async () => {})).is<void>();
typeOf(await running.step('parsed', () => JSON.parse('1'))).is<ReturnType<typeof JSON.parse>>();
typeOf(await running.waitFor<{ at: Date }>('word')).is<{ at: string }>();
typeOf(await running.waitFor<Date>('word', { timeout: '1h', key: 1 })).is<string | undefined>();
typeOf(await running.call<Date[]>('dates', { name: 'dates', data: 1 })).is<string[]>();
await running.sleep('until then', await running.step('then', () => new Date()));

typeOf(stored<unknown>()).is<unknown>();
typeOf(stored<{ body: unknown }>()).is<{ body: unknown }>();
typeOf(stored<unknown[]>()).is<unknown[]>();
typeOf(stored<Date | null | undefined>()).is<string | null | undefined>();
typeOf(stored<'paid' | 7 | boolean>()).is<'paid' | 7 | boolean>();
typeOf(stored<{ id: number; paidAt?: Date }>()).is<{ id: number; paidAt?: string }>();
typeOf(stored<{ ok: true; at: Date } | { ok: false; why: string }>()).is<
  { ok: true; at: string } | { ok: false; why: string }
>();
typeOf(stored<Record<string, Date>>()).is<Record<string, string>>();
typeOf(stored<readonly Date[]>()).is<string[]>();
typeOf(stored<(number | undefined)[]>()).is<(number | null)[]>();
typeOf(stored<readonly [Date, number, undefined]>()).is<[string, number, null]>();
typeOf(stored<[name: string, ...dates: Date[]]>()).is<[string, ...string[]]>();
typeOf(stored<{ cents: number; format(): string; gone: undefined }>()).is<{ cents: number }>();
typeOf(stored<{ link: URL; price: { toJSON(): number } }>()).is<{ link: string; price: number }>();
typeOf(stored<Map<string, number>>()).is<Record<string, never>>();
typeOf(stored<bigint>()).is<never>();

interface Tree {
  at: Date;
  children: Tree[];
}
typeOf(stored<Tree>().children[0].children[0].at).is<string>();

type Json = string | number | boolean | null | Json[] | { [key: string]: Json };
(await running.step('json', (): Json => null)) satisfies Json;

// Undoing
await running.step('charge', async () => ({ id: 1, at: new Date() }), {
  undo(receipt, signal) {
    typeOf(receipt).is<{ id: number; at: string }>();
    typeOf(signal).is<AbortSignal>();
  },
  undoAttempts: 3,
});
// An undo that takes less than the result does not change the result's type.
typeOf(await running.step('charge', () => ({ id: 1, cents: 5 }), { undo: (_: { id: number }) => {} })).is<{
  id: number;
  cents: number;
}>();
// @ts-expect-error: the undo gets text, not a Date
await running.step('charge', () => new Date(), { undo: (at: Date) => at.getTime() });
// @ts-expect-error: the result may be null
await running.step('charge', (): string | null => null, { undo: (id: string) => id.length });
// @ts-expect-error: only a step has an undo
await running.sleep('nap', '1h', { undo() {} });

// Scopes run again on a replay, so their results are not JSON.
typeOf(
  await running.scope('scope', async (signal) => (signal.aborted ? null : new Date())),
).is<Date | null>();
typeOf(
  await running.map(
    'map',
    new Set(['a']),
    async (item, index, signal) => {
      typeOf([item, index, signal] as const).is<readonly [string, number, AbortSignal]>();
      return new Date();
    },
    { concurrency: 2, key: 'first' },
  ),
).is<Date[]>();
// @ts-expect-error: a key is text or a number
await running.scope('scope', () => {}, { key: {} });

const raced = await running.race('answer', {
  reply: () => running.waitFor<string>('reply'),
  made: (signal) => (signal.aborted ? null : new Date()),
  patience: () => running.sleep('patience', '1 day'),
});
typeOf(raced.winner).is<'reply' | 'made' | 'patience'>();
if (raced.winner === 'reply') typeOf(raced.value).is<string>();
if (raced.winner === 'made') typeOf(raced.value).is<Date | null>();
// @ts-expect-error: a branch is a function
await running.race('answer', { reply: running.waitFor('reply') });

// Changing code
typeOf(await running.patched('fraud check')).is<boolean>();
typeOf(await running.once('credit', { tx: async () => [] })).is<boolean>();
// @ts-expect-error: no transaction
await running.once('credit');

new Worker<{ month: number }, string>('plans', (job) => job.restart({ month: job.data.month + 1 }), {
  store,
});
// @ts-expect-error: not the job's data
running.restart({ month: 'May' });

class Declined extends Error {
  constructor(readonly cents: number) {
    super('Declined');
  }
}
new Worker('plans', () => {}, { store, errors: [Declined, RangeError] });
// @ts-expect-error: a class, not an instance
new Worker('plans', () => {}, { store, errors: [new Declined(5)] });

const plans = new Queue<{ month: number }, number>('plans', { store });
const check = await plans.checkReplay('id', (job) => job.data.month, { errors: [Declined] });
typeOf(check.unreached).is<string[]>();
typeOf(check.added).is<string[]>();
await plans.checkReplay('id', { bill: (job) => job.data.month });
// @ts-expect-error: wrong result
await plans.checkReplay('id', () => 'May');
