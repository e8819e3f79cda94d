// Requests and event streams over `fetch`: URLs, errors, timeouts, retries and resuming.

import { checkText, invalid, messageOf, outOfRange } from '../model/checks.js';
import { type AddonError, ConveyorError, closedError, toError, UnavailableError } from '../model/errors.js';
import { encodeMatch } from '../model/json.js';
import type { ClientOptions } from './options.js';
import { toMilliseconds } from './values.js';

const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 5000;
/** The server remembers an add for ten minutes, so no request is sent again after half of that. */
const LONGEST_RETRYING_MS = 300_000;
/** The server sends a comment every 15 s, so a stream that is silent for this long has broken. */
const STREAM_SILENCE_MS = 45_000;

export interface Call {
  query?: object | undefined;
  /** JSON text. */
  body?: string | undefined;
  headers?: Record<string, string>;
  signal?: AbortSignal | undefined;
  /** The `seq` of the job that the path names. */
  seq?: number | undefined;
  /** Whether the request may be sent again although it may have taken effect. A GET always may. */
  isRepeatable?: boolean | undefined;
  /** Set to the response's status. */
  status?: number;
}

export interface ServerEvent {
  event?: string;
  id?: string;
  data: string;
}

/** An error that sending the request again may cure. */
interface Setback extends UnavailableError {
  retryAfter?: number;
  /** The server has turned the request away without acting on it. */
  wasRefused?: boolean;
}

export class Transport {
  readonly #options: ClientOptions;
  readonly #timeout: number;
  readonly #open = new Set<AbortController>();
  #isClosed = false;

  constructor(options: ClientOptions) {
    this.#options = options;
    this.#timeout = toMilliseconds('timeout', options.timeout ?? 30_000);
  }

  /** Resolves with the reply's text. `path` is the list of the URL's segments after `/v1`. */
  async text(method: string, path: string[], call: Call = {}): Promise<string> {
    const [isRepeatable, giveUpAt] = [
      call.isRepeatable ?? method === 'GET',
      Date.now() + LONGEST_RETRYING_MS,
    ];
    const patience = isRepeatable ? this.#timeout : 0;
    for (let failures = 0; ; failures++) {
      try {
        let text = '';
        for await (const part of this.#exchange(method, path, call, patience)) text += part;
        return text;
      } catch (error) {
        const { wasRefused, retryAfter = 0 } = Object(error) as Setback;
        const hasTime = Date.now() + retryAfter < giveUpAt && failures < (this.#options.maxRetries ?? 8);
        if (!(error instanceof UnavailableError && hasTime && (isRepeatable || wasRefused))) throw error;
        await this.#backOff(failures, call, retryAfter);
      }
    }
  }

  /** Yields a stream's events, and opens the stream again after its last event whenever it breaks or ends. */
  async *events(path: string[], call: Call, lastId?: string): AsyncGenerator<ServerEvent, void> {
    for (let failures = 0; ; failures++) {
      let [rest, retryAfter] = ['', 0];
      if (lastId) call.headers = { ...call.headers, 'last-event-id': lastId };
      try {
        for await (const part of this.#exchange('GET', path, call, STREAM_SILENCE_MS)) {
          rest += part;
          if (!part.includes('\n')) continue;
          const frames = rest.split('\n\n');
          [rest, failures] = [frames.pop() as string, 0];
          for (const event of frames.map(parseFrame)) {
            call.signal?.throwIfAborted();
            lastId = event.id ?? lastId;
            if (event.data) yield event;
          }
        }
      } catch (error) {
        if (!(error instanceof UnavailableError)) throw error;
        retryAfter = (error as Setback).retryAfter ?? 0;
      }
      await this.#backOff(failures, call, retryAfter);
    }
  }

  close(): void {
    this.#isClosed = true;
    for (const link of this.#open) link.abort();
  }

  /** Sends the request once, and yields the text of a successful response as it comes. A `patience` of 0 has no limit. */
  async *#exchange(
    method: string,
    path: string[],
    call: Call,
    patience: number,
  ): AsyncGenerator<string, void> {
    const { url, token, headers: given, fetch: send = fetch } = this.#options;
    const [target, headers] = [urlOf(url, path, method, call.query), new Headers(given)];
    const own = {
      'conveyor-client': `${call.seq ?? 'js'}`,
      ...call.headers,
      ...(token && { authorization: `Bearer ${token}` }),
    };
    for (const header of Object.entries(own)) headers.set(...header);
    const [link, unlink] = this.#link(call);
    const inTime = async <V>(step: () => Promise<V>): Promise<V> => {
      const timer = patience && setTimeout(() => link.abort(), patience);
      try {
        return await step();
      } catch (cause) {
        this.#checkWanted(call);
        throw new UnavailableError(`The server did not answer: ${messageOf(Object(cause).cause ?? cause)}`);
      } finally {
        clearTimeout(timer);
      }
    };
    try {
      // A redirect is not followed, because it would turn a POST into a GET, whose reply looks like a success.
      const init = { method, headers, body: call.body, signal: link.signal, redirect: 'manual' } as const;
      const response = await inTime(() => send(target, init));
      call.status = response.status;
      if (!response.ok || response.headers.get('content-type')?.includes('html'))
        throw errorOf(response, await inTime(() => response.text()));
      const [reader, decoder] = [response.body?.getReader(), new TextDecoder()];
      while (reader) {
        const { done, value } = await inTime(() => reader.read());
        if (done) break;
        yield decoder.decode(value, { stream: true });
      }
    } finally {
      unlink();
    }
  }

  async #backOff(failures: number, call: Call, retryAfter: number): Promise<void> {
    const backoff = Math.min(FIRST_BACKOFF_MS * 2 ** failures, LONGEST_BACKOFF_MS) * (1 - Math.random() / 2);
    const [link, unlink] = this.#link(call);
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, Math.max(Math.min(retryAfter, LONGEST_RETRYING_MS), backoff));
      link.signal.addEventListener('abort', () => resolve(clearTimeout(timer)));
    });
    unlink();
  }

  /** Makes a controller that the call's signal and `close` both abort, and a function that ends it. */
  #link(call: Call): [AbortController, () => void] {
    this.#checkWanted(call);
    const link = new AbortController();
    const unlink = () => {
      call.signal?.removeEventListener('abort', unlink);
      this.#open.delete(link);
      link.abort();
    };
    call.signal?.addEventListener('abort', unlink);
    this.#open.add(link);
    return [link, unlink];
  }

  #checkWanted({ signal }: Call): void {
    signal?.throwIfAborted();
    if (this.#isClosed) throw closedError('client');
  }
}

/** Reads only the form that the server writes, in which one space follows a field's colon. */
function parseFrame(frame: string): ServerEvent {
  const fields: Record<string, string> = {};
  for (const line of frame.split('\n')) {
    const [name] = line.split(':', 1);
    fields[name] = (fields[name] ?? '') + line.slice(name.length + 2);
  }
  return fields as object as ServerEvent;
}

function urlOf(base: string | URL, path: string[], method: string, query: object = {}): string {
  const segments = path.map((name) => {
    // `fetch` resolves these segments even if they are encoded: retrying the job ".." would retry its whole queue.
    if (/^\.{0,2}$/.test(checkText('name', name))) throw outOfRange('name', `a URL cannot hold "${name}"`);
    return encodeURIComponent(name);
  });
  const url = new URL(
    `${`${base}`.replace(/\/$/, '')}/v1/${segments.join('/')}`,
    Object(globalThis).location,
  );
  for (const [key, part] of Object.entries(query)) {
    const given = key === 'meta' || key === 'data' ? encodeMatch(key, part) : part;
    // A read may leave a part of its filter out, as a form does, but a missing group would show every tenant's jobs.
    if ((given ?? null) === null && method === 'GET' && key !== 'group') continue;
    const values = [given].flat().map((value) => value?.toJSON?.() ?? value);
    // Dropping or misreading a value would widen the call.
    if (
      values.length === 0 ||
      (key === 'ifState' && !Array.isArray(given)) ||
      values.some((value) => value === undefined || typeof value === 'object')
    )
      throw invalid(key, 'it is empty or of the wrong type');
    for (const value of values)
      url.searchParams.append(key === 'states' ? 'state' : key, checkText(key, `${value}`));
  }
  return url.href;
}

function errorOf({ status, headers }: Response, text: string): Error {
  let problem: Partial<AddonError> | undefined;
  try {
    problem = JSON.parse(text);
  } catch {
    // The reply is not the API's own, so only its status tells what went wrong.
  }
  const message = problem?.message ?? `Unexpected HTTP ${status}`;
  if (problem?.kind && status !== 503) return toError(problem as AddonError);
  if (status === 400 || status === 413) return new RangeError(message);
  const code = status === 401 ? 'unauthenticated' : status === 403 ? 'forbidden' : 'bad_reply';
  if (status < 502 && status !== 408 && status !== 429) return new ConveyorError(message, code);
  const after = headers.get('retry-after') ?? '';
  const retryAfter = Number(after) * 1000 || Date.parse(after) - Date.now() || 0;
  return Object.assign(new UnavailableError(message), { retryAfter, wasRefused: status === 429 });
}
