import { connectionOf } from '../api/store-registry.js';
import type { Store } from '../api/stores.js';
import { checkObject } from '../bridge/argument-checks.js';
import { pump } from '../bridge/pump.js';
import type { Closer } from '../bridge/store-link.js';
import type { AdminOptions } from '../model/admin-options.js';
import { plainGrant } from './grants.js';

/** A running Admin API server. It keeps Node alive until the server or its store is closed. */
export interface AdminServer extends AsyncDisposable {
  /** The base URL of the API and the dashboard. */
  readonly url: string;
  close(): Promise<void>;
}

/**
 * Keeps the stores of running servers reachable. The application may hold no other reference, and a store closes when
 * it is garbage collected.
 */
const running = new Set<Closer>();

/** Serves the Admin API and the dashboard. They answer even while the event loop is blocked. */
export async function serveAdmin(store: Store, options: AdminOptions = {}): Promise<AdminServer> {
  const connection = connectionOf(store);
  const handle = pump.newHandle();
  const { authTokens } = checkObject('admin options', options);
  const args = {
    handle,
    options: { ...options, authTokens: Array.isArray(authTokens) ? authTokens.map(plainGrant) : authTokens },
  };
  const url = await connection.call<string>('serveAdmin', args, JSON.stringify(require('../dashboard.json')));
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => {
    closing ??= connection.callNow('closeAdmin', { handle }).then(() => {
      connection.servers.delete(close);
      running.delete(close);
      pump.release();
    });
    return closing;
  };
  pump.hold();
  connection.servers.add(close);
  running.add(close);
  return { url, close, [Symbol.asyncDispose]: close };
}
