// Serves Bull Board on a queue with jobs of several kinds, and prints its port.
import { createBullBoard } from '@bull-board/api';
import { BullMQAdapter } from '@bull-board/api/bullMQAdapter';
import { ExpressAdapter } from '@bull-board/express';
import { FlowProducer, Queue, Worker } from 'bullmq';
import express from 'express';

const connection = { url: process.argv[2] };
const queue = new Queue('mail', { connection });
await queue.add('bounced', { to: 'nobody' });
const job = await new Worker('mail', null, { connection }).getNextJob('token');
await job.log('tried the first server');
await job.moveToFailed(new Error('No such mailbox'), 'token');
await queue.upsertJobScheduler('newsletter', { pattern: '0 9 1 1 *' });
const children = [{ name: 'chapter', queueName: 'mail' }];
await new FlowProducer({ connection }).add({
  name: 'book',
  queueName: 'mail',
  opts: { jobId: 'book' },
  children,
});

const serverAdapter = new ExpressAdapter();
createBullBoard({ queues: [new BullMQAdapter(queue)], serverAdapter });
const server = express()
  .use(serverAdapter.getRouter())
  .listen(0, '127.0.0.1', () => console.log(server.address().port));
