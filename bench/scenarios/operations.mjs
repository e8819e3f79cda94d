// What an operator does to a large store.
import { FlowProducer } from '@conveyor/core';
import { openConveyor } from '../conveyor.mjs';
import { fill, median, milliseconds, mostChildren, range, sample, scaled } from '../measures.mjs';
import { adminClient } from './admin-client.mjs';
import { disturbance } from './disturbance.mjs';

export const pauseName = {
  about: 'Pausing and resuming a name with 500,000 jobs waiting, while another queue is added to.',
  stores: ['sqlite', 'postgres', 'redis'],
  trials: [
    async (place) => {
      const system = await openConveyor(place);
      await fill(system, scaled(place, 500_000));
      return {
        ...(await disturbance(system, 'pause', () => system.queue.pause({ jobName: 'job' }))),
        ...(await disturbance(system, 'resume', () => system.queue.resume({ jobName: 'job' }))),
      };
    },
  ],
};

/** Serves `store`, and gives a function that times one request. */
async function timedClient(store) {
  const ask = await adminClient(store);
  return async (path) => (await ask(path)).ms;
}

export const admin = {
  about:
    "The Admin API's counts with a million jobs waiting, and a page of a flow's 100,000 children (49,999 on Redis).",
  trials: [
    async (place) => {
      const system = await openConveyor(place);
      await fill(system, scaled(place, 1e6));
      const time = await timedClient(system.store);
      return {
        'getJobCounts, ms': await milliseconds(() => system.queue.getJobCounts()),
        'first counts, ms': await time('/v1/queues'),
        'later counts, median ms': median(await sample(20, () => time('/v1/queues'))),
      };
    },
    async (place) => {
      const { store } = await openConveyor(place);
      const count = Math.min(scaled(place, 100_000), mostChildren(place));
      const children = range(0, count).map((data) => ({ name: 'child', queueName: 'children', data }));
      const { job } = await new FlowProducer({ store }).add({
        name: 'parent',
        queueName: 'bench',
        data: null,
        children,
      });
      const time = await timedClient(store);
      const page = async (offset) =>
        median(await sample(10, () => time(`/v1/queues/bench/jobs/${job.id}/children?offset=${offset}`)));
      return { 'first page, ms': await page(0), 'last page, ms': await page(Math.max(0, count - 100)) };
    },
  ],
};
