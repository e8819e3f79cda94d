// A NestJS application, with its decorators applied by hand, since Node has none.
import 'reflect-metadata';
import {
  BullModule,
  getQueueToken,
  OnQueueEvent,
  OnWorkerEvent,
  Processor,
  QueueEventsHost,
  QueueEventsListener,
  WorkerHost,
} from '@nestjs/bullmq';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';

const heard = {};
const hearing = (name) =>
  new Promise((resolve) => {
    heard[name] = resolve;
  });
const all = Promise.all(['failed', 'completed', 'event'].map(hearing));
const decorate = (decorator, { prototype }, method) =>
  decorator(prototype, method, Object.getOwnPropertyDescriptor(prototype, method));

class Mailer extends WorkerHost {
  async process(job) {
    if (job.attemptsMade === 0) throw new Error('busy');
    return `sent to ${job.data.to}`;
  }

  onFailed(job, error) {
    heard.failed(`${job.name}: ${error.message}`);
  }

  onCompleted(job, result) {
    heard.completed(`${job.id}: ${result}`);
  }
}
Processor('mail', { concurrency: 2 })(Mailer);
decorate(OnWorkerEvent('failed'), Mailer, 'onFailed');
decorate(OnWorkerEvent('completed'), Mailer, 'onCompleted');

class Watcher extends QueueEventsHost {
  onCompleted({ returnvalue }) {
    heard.event(returnvalue);
  }
}
QueueEventsListener('mail')(Watcher);
decorate(OnQueueEvent('completed'), Watcher, 'onCompleted');

class App {}
Module({
  imports: [
    BullModule.forRoot({ connection: { url: process.argv[2] } }),
    BullModule.registerQueue({ name: 'mail', defaultJobOptions: { attempts: 2 } }),
    BullModule.registerFlowProducer({ name: 'flows' }),
  ],
  providers: [Mailer, Watcher],
})(App);

const app = await NestFactory.createApplicationContext(App, { logger: ['error'] });
await app.get(getQueueToken('mail')).add('welcome', { to: 'ada' });
console.log((await all).join('\n'));
await app.close();
