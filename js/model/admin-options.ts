export interface AdminOptions {
  /** `HOST:PORT`, where port 0 picks a free one. Default: `'127.0.0.1:8080'`. */
  listen?: string;
  /** Bearer tokens. Without one, the server starts only with `allowUnauthenticated`. */
  authTokens?: string[];
  allowUnauthenticated?: boolean;
  /** Refuses every request that would change something. */
  readOnly?: boolean;
  /** How many event streams may be open at once. Default: 10,000. */
  maxStreams?: number;
  /** The origins whose pages may call the API, such as `'https://app.example.com'`. */
  corsOrigins?: string[];
}
