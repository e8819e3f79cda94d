// The workload. Ids are fixed in advance, so that a batch can be sent again after any fault.
import { seeded } from '../../support/random.mjs';
import { planGraphs } from './graph-plan.mjs';
import { addressOf, jobOf } from './job-shape.mjs';

export const BATCH_SIZE = 100;
export const LEASE_MS = 1000;
export const PATIENCE_MS = 90_000;
/** How many versions of each batch's document are added under one key. */
export const EDITS = 4;
/** How many completed jobs the queue `fleeting` keeps. */
export const RETAINED = 10;
/**
 * One batch's throttled jobs cost more than this, so some of them must wait. The window is long beside a commit on a
 * busy machine, or the audit could place no pass within one.
 */
export const THROTTLE = { max: 10, duration: 1500 };

/** Worker options by queue. The queue with none is left to consumers, which take its leases by hand. */
export const QUEUES = {
  plain: { concurrency: 100 },
  limited: { concurrency: 4, maxGlobalConcurrency: 5, group: { concurrency: 2 } },
  rated: { concurrency: 10, limiter: { max: 20, duration: 100 } },
  prefetching: { concurrency: 3, prefetch: 20 },
  ordered: { concurrency: 10 },
  fleeting: { concurrency: 10 },
  reports: { concurrency: 20 },
  logged: { concurrency: 20 },
  crowd: { concurrency: 30 },
  manual: null,
};

/** The queues with an event log. Each has few enough jobs that the largest log holds a run of a million. */
export const LOGGED = ['logged', 'manual'];

/** Stored settings by queue. */
export const SETTINGS = {
  ordered: { group: { ordered: true } },
  fleeting: { retention: { completed: { count: RETAINED } } },
  ...Object.fromEntries(LOGGED.map((name) => [name, { eventLog: { count: 1_000_000 } }])),
};

const REPORTED = { onOutcome: { queueName: 'reports' } };
const RETRIED = { attempts: 3, backoff: { type: 'fixed', delay: 20 } };

/** What a handler does is in the job's data: it takes `ms`, and throws on its first `failures` attempts. */
const KINDS = {
  quick: { share: 21, make: (random) => ({ opts: { priority: random.below(3) } }) },
  delayed: { share: 4, make: (random) => ({ opts: { delay: 1 + random.below(200) } }) },
  slow: {
    share: 4,
    observed: true,
    make: (random) => ({ ms: random.below(400), opts: random.percent(50) && REPORTED }),
  },
  flaky: {
    share: 5,
    make: () => ({ failures: 1, opts: RETRIED }),
  },
  doomed: { share: 2, observed: true, make: () => ({ failures: 2, opts: { attempts: 2, ...REPORTED } }) },
  unwanted: {
    share: 5,
    observed: true,
    make: (random) => ({ ms: random.below(200), failures: 1, opts: { attempts: 3, ...REPORTED } }),
  },
  limited: {
    share: 5,
    observed: true,
    make: (random) => ({ queueName: 'limited', ms: 3, opts: { group: { id: `group ${random.below(4)}` } } }),
  },
  rated: { share: 2, observed: true, make: () => ({ queueName: 'rated' }) },
  // The slow ones keep the others reserved for long enough to meet a fault or a cancel.
  prefetched: {
    share: 18,
    make: (random) => ({
      queueName: 'prefetching',
      ms: random.percent(25) ? random.below(100) : 0,
      failures: random.percent(10) ? 1 : 0,
      opts: { ...RETRIED, priority: random.below(2) },
    }),
  },
  // The first is retried, which gives the others a chance to overtake it.
  ordered: {
    share: 3,
    observed: true,
    make: (_random, batch, index) => ({
      queueName: 'ordered',
      ms: 3,
      failures: index === 0 ? 1 : 0,
      opts: { ...RETRIED, group: { id: `line ${batch % 8}` } },
    }),
  },
  // Retention removes these, and must leave the failed ones beside them.
  fleeting: {
    share: 3,
    observed: false,
    make: (random) => ({ queueName: 'fleeting', ms: random.below(30), opts: { delay: random.below(200) } }),
  },
  lasting: { share: 1, make: () => ({ queueName: 'fleeting', failures: 1 }) },
  // See workflow.mjs.
  workflow: {
    share: 4,
    observed: true,
    make: (random) => ({ ms: random.below(40), failures: random.below(2), opts: { attempts: 2 } }),
  },
  // See saga.mjs.
  saga: { share: 3, observed: true, make: (random) => ({ ms: random.below(60), failures: random.below(2) }) },
  // Two batches share a throttle. With only one for the whole run, it would set the pace of a long run.
  throttled: {
    share: 5,
    observed: false,
    make: (random, batch, index) => ({
      queueName: index % 2 ? 'plain' : 'logged',
      throttle: `api ${Math.floor(batch / 2) % 32}`,
      cost: 2 + random.below(4),
    }),
  },
  // See consumer.mjs. A death takes the consumer's other leases with it, so it is rare.
  manual: {
    share: 5,
    observed: false,
    make: (random, batch, index) => ({
      queueName: 'manual',
      ms: random.below(200),
      failures: random.pick([0, 0, 1, 2]),
      twist:
        index === 0 && batch % 16 === 4
          ? 'die'
          : random.pick(['none', 'renew', 'release', 'overstay', 'by token']),
      opts: { ...RETRIED, attempts: 2 },
    }),
  },
  // These wait until their rows have been damaged.
  damaged: {
    share: 3,
    observed: true,
    make: (random) => ({
      queueName: random.pick(['plain', 'limited', 'rated']),
      opts: { delay: '1d', attempts: 3, ...(random.percent(20) && { group: { id: 'group 0' } }) },
    }),
  },
};

/** A full binary tree; one of depth 3 makes up the last 7 jobs of a batch. */
function flowOf(id, depth, random) {
  if (depth === 1) {
    const leaf = { queueName: random.pick(['plain', 'rated']), ms: random.below(50) };
    return jobOf(id, 'leaf', { ...leaf, failures: random.percent(10) ? 1 : 0 });
  }
  const children = ['l', 'r'].map((side) => flowOf(id + side, depth - 1, random));
  return jobOf(id, 'parent', {
    children,
    opts: { failParentOnChildFailure: random.pick(['fail', 'ignore']) },
  });
}

export function planBatch(seed, number) {
  const random = seeded(seed, number);
  const jobs = Object.entries(KINDS).flatMap(([name, { share, make }]) =>
    Array.from({ length: share }, (_, index) =>
      jobOf(`${number}-${name}-${index}`, name, make(random, number, index)),
    ),
  );
  const flow = flowOf(`${number}-flow-`, 3, random);
  const isUnwanted = ({ name }) =>
    name === 'unwanted' ||
    (name === 'saga' && random.percent(50)) ||
    (name === 'prefetched' && random.percent(10));
  const unwanted = [...jobs.filter(isUnwanted), ...(random.percent(20) ? [flow] : [])];
  return {
    jobs,
    flow,
    inBulk: random.percent(70),
    damages: jobs
      .filter(({ name }) => name === 'damaged')
      .map((job) => ({ ...addressOf(job), column: random.pick(['data', 'opts', 'details']) })),
    observed: [flow, ...jobs.filter(({ name }) => KINDS[name].observed ?? random.percent(5))].map(addressOf),
    workflows: jobs
      .filter(({ name }) => name === 'workflow')
      .map((job) => ({ ...addressOf(job), gapMs: random.below(100) })),
    document: {
      key: `document ${number}`,
      how: random.pick([{ replace: true }, { debounce: 20 }, { debounce: 40, maxWait: 60 }]),
      gapMs: random.below(60),
    },
    cancels: unwanted.map((job) => ({ job, afterMs: random.below(300) })),
    ...planGraphs(number, random),
  };
}
