import type { Duration } from '../model/time.js';

export interface ClientOptions {
  /** Where the API is served. In a browser it may be a path, such as `'/ops'`. */
  url: string | URL;
  /** One of the server's `api.auth_tokens`. */
  token?: string | undefined;
  /** Sent with every request. */
  headers?: ConstructorParameters<typeof Headers>[0];
  /** Default: the global `fetch`. */
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
  /** How long to wait for an answer before sending a request again, if that is safe. Default: 30 s. */
  timeout?: Duration;
  /** How often a request is sent again. Default: 8, which takes about 12 s. */
  maxRetries?: number;
}
