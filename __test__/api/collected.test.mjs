// A store that is collected closes. So whatever is still at work on one must keep it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startProcess } from '../support/processes.mjs';
import { eachStore } from '../support/stores.mjs';

/** Runs in the other process. Each part has a store of its own, to which the program keeps no reference. */
async function useAfterCollection({ adminHandler, deferred, openStore, Queue, serveAdmin, Worker }, url) {
  const turn = () => new Promise(setImmediate);
  const onOwnStore = async (use) => use(await openStore(url));

  const open = { listen: '127.0.0.1:0', allowUnauthenticated: true };
  const server = await onOwnStore(async (store) => (await serveAdmin(store, open)).url);
  const handler = await onOwnStore(adminHandler);
  const gate = deferred();
  const [result] = await onOwnStore(async (store) => {
    new Worker('jobs', () => gate.promise, { store });
    return [(await new Queue('jobs', { store }).add('job', null)).waitUntilFinished()];
  });

  const unused = await onOwnStore((store) => new WeakRef(store));
  do {
    await turn();
    globalThis.gc();
    await turn();
  } while (unused.deref());

  gate.resolve('done');
  const outcome = await result;
  const answers = [await fetch(`${server}/v1/queues`), await handler(new Request('http://app/v1/queues'))];
  return [outcome, ...answers.map(({ status }) => status)];
}

eachStore('a store that the program no longer refers to', ({ place }) => {
  test('stays open for its server, handler, worker and observer', async (t) => {
    const node = startProcess(t, { execArgv: ['--expose-gc'] });
    assert.deepEqual(await node.run(useAfterCollection, await place()), ['done', 200, 200]);
  });
});
