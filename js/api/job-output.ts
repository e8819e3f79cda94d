// Reading a job's output, as parts or as server-sent events. Rust pages it, and `src/node/output.rs` is the other side.

import { checkObject, checkSignal, checkText, wrongType } from '../bridge/argument-checks.js';
import { pump } from '../bridge/pump.js';
import { releaseWhenOver, type StoreLink } from '../bridge/store-link.js';
import type { JobRef } from '../bridge/wire.js';
import {
  ConveyorError,
  closedError,
  JobCancelledError,
  JobFailedError,
  JobNotFoundError,
} from '../model/errors.js';

/**
 * One part of a job's output. After a `reset` the reader must discard the chunks that it has, because the output is
 * sent again from the beginning.
 */
export type OutputPart<C = unknown> =
  { type: 'chunk'; value: C; cursor: string } | { type: 'reset'; value?: undefined; cursor: string };

export interface OutputOptions {
  /**
   * Resumes after the part that had this cursor, which may have been read in another process. Default: from the
   * beginning.
   */
  after?: string;
  /** Ends the reading, not the job. */
  signal?: AbortSignal;
}

type SentPart<C> =
  | [type: 'chunks', prefix: string, taken: number, values: C[]]
  | [type: 'reset', cursor: string]
  | [type: 'completed' | 'failed' | 'cancelled' | 'state', reason?: string | null];

const EVENT_STREAM = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-store, no-transform',
  'x-accel-buffering': 'no',
};

interface Reader<Page> {
  isExhausted: boolean;
  /** Resolves with the next page, or with `null` at the end of the output or after `close`. */
  next(): Promise<Page | null>;
  close(): void;
}

async function openReader<Page>(
  connection: StoreLink,
  args: { job: JobRef; after?: string; isForBrowser: boolean },
  signal?: AbortSignal,
): Promise<Reader<Page>> {
  const handle = pump.newHandle();
  const isExhausted = await connection.call<boolean>('openOutput', { handle, ...args });
  const close = releaseWhenOver(connection, signal, () => connection.closeOutput(handle));
  return { isExhausted, close, next: () => connection.call('nextOutput', { handle }) };
}

/** @internal */
export async function* readOutput<C>(
  connection: StoreLink,
  job: JobRef,
  options: OutputOptions,
): AsyncGenerator<OutputPart<C>, void, undefined> {
  const { after, signal } = checkObject('output options', options, ['after', 'signal']);
  if (after !== undefined) checkText('cursor', after);
  if (signal !== undefined) checkSignal(signal);
  signal?.throwIfAborted();
  const reader = await openReader<SentPart<C>[]>(connection, { job, after, isForBrowser: false }, signal);
  try {
    for (let page = await reader.next(); page !== null; page = await reader.next()) {
      for (const part of page) {
        if (part[0] === 'completed') return;
        if (part[0] === 'failed') throw new JobFailedError(part[1] ?? 'Job failed');
        if (part[0] === 'cancelled') throw new JobCancelledError();
        if (part[0] === 'reset') yield { type: 'reset', cursor: part[1] };
        if (part[0] !== 'chunks') continue;
        let taken = part[2];
        for (const value of part[3]) {
          signal?.throwIfAborted();
          yield { type: 'chunk', value, cursor: part[1] + ++taken };
        }
      }
    }
    signal?.throwIfAborted();
    throw closedError('store');
  } finally {
    reader.close();
  }
}

/** Closes the reader of a response that was garbage collected without being read. */
const dropped = new FinalizationRegistry<() => void>((close) => close());

function toStream(reader: Reader<string>): ReadableStream<Uint8Array> {
  const encoder = new TextEncoder();
  let isCancelled = false;
  const stream = new ReadableStream<Uint8Array>(
    {
      // Some servers hold the headers back until there is something to send.
      start: (controller) => controller.enqueue(encoder.encode(':\n\n')),
      async pull(controller) {
        // An error just ends the stream. The browser then reconnects, and the response to that request reports the
        // problem.
        const events = await reader.next().catch(() => null);
        if (isCancelled) return;
        if (events !== null) return controller.enqueue(encoder.encode(events));
        reader.close();
        controller.close();
      },
      cancel() {
        isCancelled = true;
        reader.close();
      },
    },
    { highWaterMark: 0 },
  );
  dropped.register(stream, reader.close);
  return stream;
}

/** @internal */
export async function respond(connection: StoreLink, job: JobRef, request: Request): Promise<Response> {
  if (typeof request?.headers?.get !== 'function')
    throw wrongType('request', 'a web Request (see toNodeHandler)', request);
  const after = request.headers.get('last-event-id') || undefined;
  const empty = (status: number) => new Response(null, { status, headers: { 'cache-control': 'no-store' } });
  try {
    const reader = await openReader<string>(connection, { job, after, isForBrowser: true }, request.signal);
    if (!reader.isExhausted && request.method !== 'HEAD')
      return new Response(toStream(reader), { headers: EVENT_STREAM });
    reader.close();
    return reader.isExhausted ? empty(204) : new Response(null, { headers: EVENT_STREAM });
  } catch (error) {
    // An `EventSource` tries again after a stream that ends, but never after an error status.
    if (error instanceof ConveyorError && ['unavailable', 'closed'].includes(error.code))
      return new Response(':\n\n', { headers: EVENT_STREAM });
    if (error instanceof JobNotFoundError) return empty(404);
    if (error instanceof RangeError || error instanceof TypeError) return empty(400);
    throw error;
  }
}
