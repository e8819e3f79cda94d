// The client's side of remote.mjs. It uses node:http, because fetch would cost more than the server does.
import { once } from 'node:events';
import { Agent, get, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { sharedNow } from '../measures.mjs';

const [url, agent] = [process.argv[2], new Agent({ keepAlive: true })];

async function post(path, body) {
  const [response] = await once(
    request(url + path, { method: 'POST', agent }).end(JSON.stringify(body)),
    'response',
  );
  if (response.statusCode >= 300) throw new Error(`${path} gave ${response.statusCode}`);
  return response.statusCode === 204 ? response.resume() : json(response);
}

const claim = async (options) => (await post('/v1/queues/bench/leases', options)).leases;
const complete = ({ token }) => post(`/v1/leases/${token}/complete`, {});

const ways = {
  together: (leases) => post('/v1/leases/complete', { leases: leases.map(({ token }) => ({ token })) }),
  singly: (leases) => Promise.all(leases.map(complete)),
};

const tasks = {
  async hold(paths) {
    async function open(path) {
      const [response] = await once(get(url + path, { agent: false }), 'response');
      // The server's exit resets the stream.
      response.req.on('error', () => {});
      if (response.on('error', () => {}).resume().statusCode !== 200)
        throw new Error(`${path} gave ${response.statusCode}`);
    }
    for (let from = 0; from < paths.length; from += 100)
      await Promise.all(paths.slice(from, from + 100).map(open));
  },
  /** Like a native worker, it asks for the next jobs while it stores the results of the last. */
  async drain(way) {
    let leases = await claim({ max: 100 });
    while (leases.length > 0) [leases] = await Promise.all([claim({ max: 100 }), ways[way](leases)]);
  },
  idle() {
    (async () => {
      for (;;) {
        for (const lease of await claim({ wait: '1m' })) {
          const startedAt = sharedNow();
          await complete(lease);
          process.send(startedAt);
        }
      }
    })();
  },
};

process.on('message', async ([name, argument]) => process.send((await tasks[name](argument)) ?? 'done'));
process.on('disconnect', () => process.exit());
process.send('ready');
