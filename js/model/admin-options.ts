/** What a caller of the HTTP API may do. `payloads` includes `read`. */
export type Permission = 'add' | 'read' | 'payloads' | 'work' | 'change';

export interface Grant {
  /** What the audit log calls the caller. */
  name: string;
  allow: readonly Permission[];
  /** Left out, it stands for all queues. */
  queues?: readonly string[];
}

export interface AdminOptions {
  /** `HOST:PORT`, where port 0 picks a free one. Default: `'127.0.0.1:8080'`. */
  listen?: string;
  /** Bearer tokens. One that is plain text allows everything. Without one, the server starts only with `allowUnauthenticated`. */
  authTokens?: (string | (Grant & { token: string }))[];
  allowUnauthenticated?: boolean;
  /** Refuses every request that would change something. */
  readOnly?: boolean;
  /** How many event streams may be open at once. Default: 10,000. */
  maxStreams?: number;
  /** The origins whose pages may call the API, such as `'https://app.example.com'`. */
  corsOrigins?: string[];
}
