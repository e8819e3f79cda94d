// A store with a marked word in every kind of content, on the queues `mine` and `theirs`.
import { FlowProducer, Queue, serveAdmin, Worker } from '@conveyor/core';
import { until } from '../support/signals.mjs';
import { openAt } from '../support/stores.mjs';

/** In all content. `FOREIGN` is only in that of the queue `theirs`. */
export const MARK = 'zebra';
export const FOREIGN = 'okapi';
export const TICKET_SECRET = 'a secret of at least thirty-two characters';
export const PERMISSIONS = ['add', 'read', 'payloads', 'work', 'change'];

async function fill(store, name, word) {
  const queue = new Queue(name, { store });
  await queue.configure({ eventLog: { count: 1000, details: true } });
  const worker = new Worker(
    name,
    {
      async rich(job) {
        await job.step('read', () => word);
        await job.step('write', () => Promise.reject(new Error(word))).catch(() => {});
        await Promise.all([job.log(word), job.write(word), job.updateProgress(5, word, { word })]);
        if (job.id === 'failed') throw new Error(word);
        return word;
      },
    },
    { store },
  );
  const add = (jobId, more) => queue.add('rich', { word }, { jobId, ...more });
  const ran = [await add('done'), await add('failed', { deduplication: { hash: true } })];
  await Promise.allSettled(ran.map((job) => job.waitUntilFinished()));
  await worker.close();
  await add('waiting');
  await queue.cron('0 0 1 1 *', 'yearly', { word }, { repeat: { key: 'yearly' } });
  await queue.publishEvent('own', { word });
  await until(async () => (await queue.getFailures()).length > 0);
  return queue;
}

export async function markedStore(t, url = 'memory:', options) {
  const store = await openAt(t, url, {
    logger: {},
    events: { enabled: true },
    ticketSecret: TICKET_SECRET,
    ...options,
  });
  const [mine, theirs] = [await fill(store, 'mine', MARK), await fill(store, 'theirs', `${MARK} ${FOREIGN}`)];
  const node = (queueName, jobId, children) => ({
    ...{ name: 'part', queueName, opts: { jobId }, children },
    data: queueName === 'mine' ? MARK : `${MARK} ${FOREIGN}`,
  });
  await new FlowProducer({ store }).add(
    node('theirs', 'top', [node('mine', 'middle', [node('theirs', 'a'), node('theirs', 'b')])]),
  );
  await (await theirs.claim({ names: ['part'] }))[0].complete(`${MARK} ${FOREIGN}`);
  return { store, mine, theirs };
}

/** Serves the store with a token for each permission, such as `read`, and one for only the queue `mine`, such as `read-mine`. */
export async function serveWithTokens(t, store, options) {
  const grants = [...PERMISSIONS.map((each) => [each, [each]]), ['all', PERMISSIONS]];
  const authTokens = grants.flatMap(([token, allow]) => [
    { token, name: token, allow },
    { token: `${token}-mine`, name: `${token}-mine`, allow, queues: ['mine'] },
  ]);
  const admin = await serveAdmin(store, {
    listen: '127.0.0.1:0',
    authTokens: ['root', ...authTokens],
    ...options,
  });
  t.after(() => admin.close());

  const send = (token, route, body, more) => {
    const [method, path] = route.split(' ');
    const headers = { ...(token && { authorization: `Bearer ${token}` }), ...more?.headers };
    return fetch(admin.url + path, { ...more, method, headers, body: JSON.stringify(body) });
  };
  async function call(...request) {
    const response = await send(...request);
    const text = await response.text();
    return { status: response.status, text, body: text.startsWith('{') ? JSON.parse(text) : undefined };
  }
  return { url: admin.url, send, call };
}
