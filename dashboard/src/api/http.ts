// The client is imported as compiled, because its source is checked under other options than the dashboard's.
import { type Call, type ServerEvent, Transport } from '../../../dist/client/transport.js';
import { ConveyorError } from '../../../dist/model/errors.js';
import { reportOutage } from '../lib/health';
import { ROOT } from '../lib/root';

const SLOW_MS = 6000;
const SLOW = { kind: 'slow', message: `A request has had no answer for ${SLOW_MS / 1000} seconds.` } as const;
/** Without a timeout, a request that hangs would stop its poll for ever. */
const TIMEOUT_MS = 30_000;
const NO_ANSWER = 'The server does not answer.';

export class ApiError extends Error {
  constructor(
    /** The Admin API's error code, or `disconnected` when the API itself did not answer. */
    readonly code: string,
    message: string,
  ) {
    super(message);
  }

  static from(error: unknown): ApiError {
    return error instanceof ApiError ? error : new ApiError('disconnected', NO_ANSWER);
  }
}

/** A change was sent and no answer came, so nobody knows whether the change was made. */
export class Unanswered extends ApiError {}

export type TimedCall = Call & { timeoutMs?: number };

export interface StreamCall extends Call {
  lastId?: string;
  /** Is called with all that arrives, comments included, before the events that it completes. */
  onBytes(bytes: Uint8Array): void;
  onEvent(event: ServerEvent): void;
}

/** Whether the host application last accepted paths with a trailing slash. */
let wantsSlash = false;

/** Requests to the Admin API. Their URLs are relative to the dashboard's files, so any path prefix works. */
export class Http {
  constructor(
    private readonly token: string | null,
    private readonly onUnauthenticated?: () => void,
  ) {}

  async text(method: string, path: string[], call: TimedCall = {}): Promise<string> {
    const { timeoutMs = TIMEOUT_MS } = call;
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), timeoutMs);
    const slow = method === 'GET' ? setTimeout(() => reportOutage(late, SLOW), SLOW_MS) : undefined;
    try {
      return await this.transportFor(call, late, send).text(method, path, call);
    } catch (cause) {
      const silence = late.signal.aborted
        ? `The server has not answered for ${timeoutMs / 1000} seconds.`
        : NO_ANSWER;
      const error = this.explain(cause, silence);
      // A proxy's error, or the loss of the store, can also come after the change has been committed.
      if (method === 'GET' || (error.code !== 'disconnected' && error.code !== 'unavailable')) throw error;
      throw new Unanswered(error.code, `${error.message} The change may or may not have been made.`);
    } finally {
      clearTimeout(timer);
      clearTimeout(slow);
      reportOutage(late, null);
    }
  }

  async json<T>(method: string, path: string[], call?: TimedCall): Promise<T> {
    return JSON.parse(await this.text(method, path, call));
  }

  /**
   * Reads server-sent events until the server ends the stream. The transport is not allowed to connect again, because
   * it would do so silently, and the pages show each break.
   */
  async stream(path: string[], call: StreamCall): Promise<void> {
    let hasEnded = false;
    const tap = new TransformStream<Uint8Array, Uint8Array>({
      transform(bytes, next) {
        call.onBytes(bytes);
        next.enqueue(bytes);
      },
      flush() {
        hasEnded = true;
      },
    });
    let tries = 0;
    const transport = this.transportFor(call, new AbortController(), async (url, init) => {
      if (tries++ > 0) throw new ApiError('disconnected', NO_ANSWER);
      const response = await send(url, init);
      return response.status === 200 ? new Response(response.body?.pipeThrough(tap), response) : response;
    });
    try {
      for await (const event of transport.events(path, call, call.lastId)) call.onEvent(event);
    } catch (cause) {
      if (!hasEnded && call.status !== 204) throw this.explain(cause, NO_ANSWER);
    }
  }

  /** The call is adapted in place, because the caller reads from it the status that the transport sets. */
  private transportFor(call: Call, stop: AbortController, connect: typeof send): Transport {
    // The transport takes `data` and `meta` only as objects, and parsing their text would round a large number.
    const { data, meta, ...query }: { data?: string; meta?: string } = call.query ?? {};
    const withFields = (url: string) => {
      const whole = new URL(url);
      for (const [name, text] of Object.entries({ data, meta })) if (text) whole.searchParams.set(name, text);
      return whole.href;
    };
    // The transport wants `ifState` as a list, and refuses an empty value, which here is a field that was left blank.
    const lists = Object.entries(query).map(([key, value]) => [key, [value ?? []].flat()] as const);
    call.query = Object.fromEntries(lists.filter(([, values]) => values.length > 0));
    call.signal = AbortSignal.any([stop.signal, call.signal ?? []].flat());
    const fetch: typeof send = (url, init) =>
      connect(withFields(url), init).catch((error) => {
        // The transport replaces an error that its `fetch` throws, but passes on the reason for an abort.
        if (error instanceof ApiError) stop.abort(error);
        throw error;
      });
    return new Transport({ url: ROOT, token: this.token ?? undefined, fetch, timeout: 0, maxRetries: 0 });
  }

  private explain(cause: unknown, silence: string): ApiError {
    if (cause instanceof ApiError && cause.code === 'unauthenticated') this.onUnauthenticated?.();
    if (cause instanceof ApiError) return cause;
    if (cause instanceof TypeError || cause instanceof RangeError)
      return new ApiError('invalid_argument', cause.message);
    const isAnswer =
      cause instanceof ConveyorError && cause.code !== 'unavailable' && cause.code !== 'bad_reply';
    return isAnswer ? new ApiError(cause.code, cause.message) : new ApiError('disconnected', silence);
  }
}

/** Fetches through whatever stands in front of the Admin API, and throws the errors that the transport would blur. */
async function send(url: string, init: RequestInit): Promise<Response> {
  const ask = (hasSlash: boolean) =>
    fetch(hasSlash ? url.replace(/\?|$/, '/$&') : url, { ...init, cache: 'no-store' });
  const hasSlash = wantsSlash;
  let response = await ask(hasSlash);
  // A script cannot see where a redirect leads, so the path is tried again with or without its trailing slash. A
  // login redirects both forms, while a rule about trailing slashes redirects only one.
  if (response.type === 'opaqueredirect') {
    response = await ask(!hasSlash);
    if (response.ok) wantsSlash = !hasSlash;
  }
  if (response.ok) return response;
  const copy = response.clone();
  const { kind, code = kind, message } = Object(await copy.json().catch(() => null));
  // The transport drops the code of an error that has no `kind`, and takes a 503 for a server that does not answer.
  if (kind && response.status !== 503) return response;
  if (typeof code === 'string' && typeof message === 'string') throw new ApiError(code, message);
  // The Admin API never redirects a call, so a redirect comes from the login of a host application or proxy.
  throw response.type === 'opaqueredirect' || response.status === 401 || response.status === 403
    ? new ApiError('disconnected', 'Your login seems to have ended. Reload the page.')
    : new ApiError('disconnected', `Something in front of the server answered HTTP ${response.status}.`);
}
