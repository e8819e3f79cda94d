import { Queue, Worker } from '@conveyor/core';
import { Client } from '@conveyor/core/client';
import { serve, TOKEN } from '../support/http.mjs';
import { startProxy } from '../support/proxy.mjs';

/** A client that is closed when test `t` ends. */
export function connect(t, url, options) {
  const client = new Client({ url, token: TOKEN, ...options });
  t.after(() => client.close());
  return client;
}

/** A server, and a client that reaches it through a `relay` which the test can break. `remote` is the queue `mail`. */
export async function throughRelay(t, serverOptions, clientOptions) {
  const served = await serve(t, serverOptions);
  const relay = await startProxy(served.admin.url);
  t.after(() => relay.close());
  const client = connect(t, relay.url, clientOptions);
  const work = (handler, options) => new Worker('mail', handler, { store: served.store, ...options });
  return {
    ...served,
    relay,
    client,
    remote: client.queue('mail'),
    work,
    queue: new Queue('mail', { store: served.store }),
  };
}
