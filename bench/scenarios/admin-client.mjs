import { once } from 'node:events';
import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import { serveAdmin } from '@conveyor/core';

/** Serves `store`, and gives a function that makes one request and resolves with its `body` and its `ms`. */
export async function adminClient(store) {
  const { url } = await serveAdmin(store, { listen: '127.0.0.1:0', allowUnauthenticated: true });
  // Not fetch, which takes much more of the thread that a worker is being timed on.
  async function ask(path) {
    const start = performance.now();
    const [response] = await once(get(new URL(path, url)), 'response');
    const body = await text(response);
    if (response.statusCode !== 200) throw new Error(`${path} gave ${response.statusCode}: ${body}`);
    return { ms: performance.now() - start, body: JSON.parse(body) };
  }
  await ask('/v1/info');
  return ask;
}
