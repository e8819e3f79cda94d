// What the dashboard's pages take to answer on a large store, and what they cost the workers.
import { setTimeout as sleep } from 'node:timers/promises';
import { openConveyor } from '../conveyor.mjs';
import { fill, median, payload, scaled } from '../measures.mjs';
import { adminClient } from './admin-client.mjs';
import { writeHistory } from './past.mjs';

const QUEUE = '/v1/queues/bench';
const PROMPT = { most: 200 };

/** A million waiting jobs, of which one in a thousand is named `rare`. Each of 10,000 customers has a hundred jobs. */
async function fillMillion(place) {
  const { store, queue } = await openConveyor(place);
  const count = scaled(place, 1e6);
  const jobOf = (n) => ({
    name: n % 1000 === 0 ? 'rare' : 'job',
    data: { ...payload(n), customer: { id: n % 10_000 } },
  });
  await fill({ addBulk: (jobs) => queue.addBulk(jobs) }, count, jobOf);
  await store.disconnect();
  return count;
}

/** A node that has just connected has nothing cached. */
async function askNewNode(place, path) {
  const { store } = await openConveyor(place);
  return (await adminClient(store))(path);
}

/** Follows a search for up to 20 pages. */
async function timeSearch(ask, label, filter, expectsJobs) {
  const times = [];
  let cursor;
  let found = 0;
  do {
    const query = new URLSearchParams({ ...filter, ...(cursor && { cursor }) });
    const { ms, body } = await ask(`${QUEUE}/search?${query}`);
    found += body.jobs.length;
    times.push(ms);
    cursor = body.nextCursor;
  } while (cursor && times.length < 20);
  if (found > 0 !== expectsJobs) throw new Error(`the search for ${label} found ${found} jobs`);
  return { [`${label}, median ms`]: median(times), [`${label}, slowest ms`]: Math.max(...times) };
}

export const search = {
  about: 'Pages of a search, and the overview of a new node, with a million jobs waiting.',
  stores: ['sqlite', 'postgres', 'redis'],
  trials: [
    async (place) => {
      const count = await fillMillion(place);
      const ask = await adminClient((await openConveyor(place)).store);
      // The dashboard first asks so, and shows "10,000+" until the count is whole.
      const overview = await ask('/v1/overview?quick=true');
      const began = performance.now() - overview.ms;
      while ((await ask('/v1/overview?quick=true')).body.queues[0].counts.waiting !== count) await sleep(50);
      return {
        'first overview, ms': overview.ms,
        'until its counts are whole, ms': performance.now() - began,
        'next overview, ms': (await ask('/v1/overview')).ms,
        ...(await timeSearch(ask, 'text with no match', { text: 'nowhere' }, false)),
        ...(await timeSearch(ask, 'a rare name', { name: 'rare' }, true)),
        ...(await timeSearch(
          ask,
          'a field of the data',
          { data: JSON.stringify({ 'customer.id': 1 }) },
          true,
        )),
      };
    },
  ],
  targets: {
    'first overview, ms': PROMPT,
    'next overview, ms': PROMPT,
    'text with no match, slowest ms': PROMPT,
    'a rare name, slowest ms': PROMPT,
    'a field of the data, slowest ms': PROMPT,
  },
};

export const history = {
  about:
    'A day in which jobs ran every minute, read by a new node, with a million jobs waiting. SQLite needs faketime.',
  stores: ['sqlite', 'postgres'],
  trials: [
    async (place) => {
      const minutes = scaled(place, 1440);
      const since = new Date(Date.now() - (minutes + 1) * 60_000).toISOString();
      await writeHistory(place, minutes);
      await fillMillion(place);
      const byMinute = await askNewNode(place, `${QUEUE}/history?since=${since}&step=1m`);
      const busy = byMinute.body.steps.filter(({ completed }) => completed > 0).length;
      if (busy < minutes) throw new Error(`only ${busy} of ${minutes} minutes have a history`);
      const byHour = await askNewNode(place, `${QUEUE}/history?since=${since}&step=1h`);
      return { 'by the minute, ms': byMinute.ms, 'by the hour, ms': byHour.ms };
    },
  ],
  targets: { 'by the minute, ms': PROMPT, 'by the hour, ms': PROMPT },
};

/** The dashboard rests this long after each answer, or twice as long as the answer took. */
const TURN_MS = 2000;
const POLLED = ['/v1/overview', '/v1/workers', `${QUEUE}/history?since=1h`];

/** Resolves with how long the answers took. */
async function poll(ask, place) {
  const answers = await Promise.all(POLLED.map(ask));
  const took = Math.max(...answers.map(({ ms }) => ms));
  await sleep(Math.max(scaled(place, TURN_MS), 2 * took));
  return took;
}

// Two drains differ by more than the 5% that is looked for, so both figures come from one.
export const dashboard = {
  about: 'One long drain at concurrency 100, in which a dashboard is open and closed in turns of 2 s.',
  stores: ['sqlite', 'postgres', 'redis'],
  trials: [
    async (place) => {
      const system = await openConveyor(place);
      const count = scaled(place, place.store === 'sqlite' ? 1e6 : 400_000);
      await fill(system, count);
      const ask = await adminClient(system.store);
      let ran = 0;
      await system.work(100, () => void ran++);
      async function rateDuring(turn) {
        const [before, start] = [ran, performance.now()];
        await turn();
        return ((ran - before) * 1000) / (performance.now() - start);
      }
      const rest = () => sleep(scaled(place, TURN_MS));

      // The first turn is V8's warm-up.
      await rest();
      const [turns, answered] = [[], []];
      const watch = async () => answered.push(await poll(ask, place));
      while (ran < count) {
        const [closed, open] = [await rateDuring(rest), await rateDuring(watch)];
        if (ran < count) turns.push({ closed, open });
      }
      if (turns.length === 0) throw new Error('the drain ended within the first turns');
      const mean = (side) => turns.reduce((sum, turn) => sum + turn[side], 0) / turns.length;
      return {
        'closed, jobs/s': mean('closed'),
        'open, jobs/s': mean('open'),
        'cost, %': (1 - mean('open') / mean('closed')) * 100,
        'turns of each': turns.length,
        "a turn's answers, median ms": median(answered),
      };
    },
  ],
  targets: { 'cost, %': { most: 5 } },
};
