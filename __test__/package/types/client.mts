import { type MemoryStore, defineQueue as nativeDefineQueue } from '@conveyor/core';
import { Client, type ClientJob, defineQueue, typed } from '@conveyor/core/client';
import { typeOf } from './expect.cjs';

declare const store: MemoryStore;
const client = new Client({ url: 'https://jobs.invalid', token: process.env.TOKEN });
const jobs = {
  welcome: { input: typed<{ to: string }>(), output: typed<number>(), messages: { go: typed<boolean>() } },
};
const mail = defineQueue('mail', jobs);

const job = await client.queue(mail).add('welcome', { to: 'a' });
typeOf(job.data.to).is<string>();
typeOf(await job.waitUntilFinished()).is<number>();
typeOf(await (await client.flows.add(mail.job('welcome', { to: 'a' }))).job.waitUntilFinished()).is<number>();
await job.send('go', true);
// @ts-expect-error: wrong message
await job.send('go', 1);
// @ts-expect-error: wrong data
await client.queue(nativeDefineQueue('mail', jobs)).schedule('1m', 'welcome', { to: 1 });
// @ts-expect-error: only a handler has steps
job.step;

typeOf(await client.queue<string, number>('plain').add('job', 'text')).is<ClientJob<string, number>>();
for await (const update of job.observe()) if (update.type === 'completed') typeOf(update.result).is<number>();
mail.worker({ welcome: (own) => own.data.to.length }, { store });
