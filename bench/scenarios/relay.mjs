// A server that is far away, where each round trip that is not shared shows.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { openConveyor } from '../conveyor.mjs';
import { drainBy, fill, fillWithFlows, fillWithGroups, scaled } from '../measures.mjs';

const ROUND_TRIP_MS = 20;

/** Gives a URL that leads to the loopback server at `target`, with half of the latency each way. */
async function startRelay(target) {
  const url = new URL(target);
  const port = Number(url.port);
  // Timers of one length fire in the order in which they were set, so the bytes keep theirs.
  const later = (action) => setTimeout(action, ROUND_TRIP_MS / 2);
  function forward(from, to) {
    from.on('data', (chunk) => later(() => to.write(chunk)));
    // A reset is followed by 'close'.
    from.on('error', () => {}).on('close', () => later(() => to.end()));
  }
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port, host: '127.0.0.1', noDelay: true });
    forward(client, upstream);
    forward(upstream, client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  url.port = server.address().port;
  return url.href;
}

// The limits are too wide to hold a job back, so what shows is the cost of keeping them.
const kinds = {
  plain: { add: fill },
  flows: { add: fillWithFlows },
  groups: { add: fillWithGroups, limits: { group: { concurrency: 1 } } },
  maxGlobalConcurrency: { add: fill, limits: { maxGlobalConcurrency: 100 } },
  limiter: { add: fill, limits: { limiter: { max: 100_000, duration: '1s' } } },
};

async function drainFromAfar(place, { add, limits }) {
  const count = scaled(place, 5000);
  const near = await openConveyor(place);
  await add(near, count);
  // So that all the work goes through the relay.
  await near.store.disconnect();
  const far = await openConveyor({ ...place, url: await startRelay(place.url) });
  return drainBy(count, async (handle) => {
    const worker = far.startWorker(async (job) => handle(job.data), { concurrency: 100, ...limits });
    return () => worker.close();
  });
}

const features = Object.keys(kinds).filter((kind) => kind !== 'plain');
const rate = (kind) => `${kind}, jobs/s`;
const share = (kind) => `${kind}, % of plain`;

export const relay = {
  about: `Drains at concurrency 100, through a relay that adds ${ROUND_TRIP_MS} ms to each round trip.`,
  stores: ['postgres', 'redis'],
  trials: Object.keys(kinds).map((kind) => async (place) => ({
    [rate(kind)]: await drainFromAfar(place, kinds[kind]),
  })),
  compare: (figures) =>
    Object.fromEntries(
      features.map((kind) => [share(kind), (figures[rate(kind)] / figures[rate('plain')]) * 100]),
    ),
  targets: Object.fromEntries(features.map((kind) => [share(kind), { least: 50 }])),
};
