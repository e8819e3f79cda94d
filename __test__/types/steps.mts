import { MemoryStore, Queue, SqliteStore, TestClock, Worker } from '@conveyor/core';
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
typeOf(job.waitingFor).is<string[]>();

for (const step of await job.getSteps()) {
  typeOf(step.kind).is<'step' | 'sleep' | 'waitFor' | 'call'>();
  typeOf(step.state).is<'running' | 'waiting' | 'completed' | 'failed'>();
  typeOf(step.startedAt).is<Date>();
  typeOf(step.endedAt).is<Date | null>();
  typeOf(step.result).is<unknown>();
  typeOf(step.error?.message).is<string | undefined>();
}

typeOf(clock.now()).is<Date>();
await clock.advance('3 days', { patience: 50 });
await clock.settle();
// @ts-expect-error: only the memory store takes a clock
new SqliteStore({ filename: 'jobs.db', clock });
