import { test } from 'node:test';
import * as ours6 from '@conveyor/bullmq';
import * as ours5 from '@conveyor/bullmq-5';
import { BOUNDED } from '../support/harness.mjs';
import { eachStore } from '../support/stores.mjs';

export const OURS = { 5: ours5, 6: ours6 };

/** BullMQ itself, which only the tests that have a Redis server load. */
export const real = (version) => import(`bullmq${version}`);

/** The options of a Redis URL, in the form that programs mostly give to BullMQ. */
export function connectionOf(url) {
  const { hostname, port, pathname } = new URL(url);
  return { host: hostname, port: Number(port), db: Number(pathname.slice(1)) };
}

/** Makes objects of `library` that share `common` options. `close` closes them, the newest first. */
export function objectsOf(library, common) {
  const open = [];
  const kept = (object) => {
    open.push(object);
    return object;
  };
  return {
    queue: (name = 'jobs', options) => kept(new library.Queue(name, { ...common, ...options })),
    worker: (processor, { queue = 'jobs', ...options } = {}) =>
      kept(new library.Worker(queue, processor, { ...common, ...options })),
    flows: () => kept(new library.FlowProducer(common)),
    producer: (name = 'jobs') => kept(new library.QueueEventsProducer(name, common)),
    async events(name = 'jobs', options) {
      const events = kept(new library.QueueEvents(name, { ...common, ...options }));
      await events.waitUntilReady();
      return events;
    },
    async close() {
      for (const object of open.splice(0).reverse()) await object.close(true);
    },
  };
}

/** Resolves with all arguments of the next event of this name for which `matches` holds. */
export function heard(emitter, name, matches = () => true) {
  return new Promise((resolve) => {
    emitter.on(name, function listener(...args) {
      if (!matches(...args)) return;
      emitter.off(name, listener);
      resolve(args);
    });
  });
}

/** Defines a suite per store. Each `it(name, body, version?)` gets makers of objects whose `connection` is a fresh store. */
export function onEveryStore(title, define) {
  eachStore(title, ({ open }) =>
    define((name, body, version = 6) =>
      test(name, BOUNDED, async (t) => {
        const store = await open(t, { logger: {} });
        const make = objectsOf(OURS[version], { connection: store });
        try {
          await body({ t, store, make, queue: make.queue(), library: OURS[version] });
        } finally {
          await make.close();
        }
      }),
    ),
  );
}
