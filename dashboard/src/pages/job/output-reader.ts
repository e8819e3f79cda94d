import type { Api } from '../../api/client';
import type { JobRef } from '../../api/types';
import { compact } from '../../lib/json';

/** A job's output may be 256 MiB, so the page keeps only this much of its end. */
export const MAX_CHARACTERS = 100_000;
const TURN_MS = 1000;
const QUIET_MS = 200;
const TIMEOUT_MS = 30_000;
const LINE_FEED = 10;
const OUTCOMES = ['completed', 'failed', 'cancelled'];

export interface Written {
  text: string;
  /** Whether earlier text has been dropped. */
  isCut: boolean;
  /** Whether text that was shown has been withdrawn, because the step or run that wrote it started again. */
  wasReset: boolean;
}

/** Why a read ended: the job has ended, no output came, the output paused, or there is more than one read takes. */
export type TurnEnd = 'outcome' | 'nothing' | 'quiet' | 'more';

/**
 * Reads a job's output in short requests, called turns, each continuing from the previous one's cursor. A browser
 * allows six HTTP/1.1 connections to a host across all its tabs, so a stream left open in each tab would soon block
 * them all.
 */
export class OutputReader {
  written: Written = { text: '', isCut: false, wasReset: false };
  /** The bytes that have come over the wire. */
  received = 0;
  private cursor?: string;
  private isMidLine = false;

  constructor(private readonly job: JobRef) {}

  /** `onRead` is called as the pieces come. */
  turn(api: Api, signal: AbortSignal, onRead: () => void): Promise<TurnEnd> {
    const [over, firstCursor] = [new AbortController(), this.cursor];
    const { promise: ended, resolve: end, reject } = Promise.withResolvers<TurnEnd>();
    const pause = () => end(this.cursor === firstCursor ? 'nothing' : 'quiet');
    const show = () => {
      this.cut();
      onRead();
    };
    let began: number | undefined;
    let quiet: number | undefined;
    const onBytes = (bytes: Uint8Array) => {
      began ??= performance.now();
      const isLate = performance.now() - began >= TURN_MS;
      if (isLate && this.cursor !== firstCursor) return end('more');
      if (isLate && quiet) return end('nothing');
      this.received += bytes.length;
      // The text is cut and shown once for all the events in these bytes, which are yet to be read.
      setTimeout(show);
      // Silence ends the turn only between events, because the first response may be slow and a large chunk may arrive
      // in parts.
      clearTimeout(quiet);
      const isBetweenEvents = bytes.at(-1) === LINE_FEED && bytes.at(-2) === LINE_FEED;
      quiet = isBetweenEvents ? setTimeout(pause, QUIET_MS) : undefined;
    };
    const reading = api.output(this.job, {
      signal: AbortSignal.any([signal, over.signal, AbortSignal.timeout(TIMEOUT_MS)]),
      lastId: this.cursor,
      onBytes,
      onEvent: ({ id, event = '', data }) => {
        this.cursor = id ?? this.cursor;
        if (event === 'chunk') this.append(data);
        if (event === 'reset') this.reset();
        if (OUTCOMES.includes(event)) end('outcome');
      },
    });
    reading.then((wasOpen) => (wasOpen ? pause() : end('outcome')), reject);
    return ended.finally(() => {
      over.abort();
      show();
    });
  }

  /**
   * Strings are joined as in a terminal. Any other value gets its own line and is not parsed, so that no number is
   * rounded.
   */
  private append(json: string): void {
    const piece: string = json.startsWith('"')
      ? JSON.parse(json)
      : `${this.isMidLine ? '\n' : ''}${compact(json)}\n`;
    if (piece) this.isMidLine = !piece.endsWith('\n');
    this.written = { ...this.written, text: this.written.text + piece };
  }

  private reset(): void {
    const { text, wasReset } = this.written;
    this.written = { text: '', isCut: false, wasReset: wasReset || text !== '' };
    this.isMidLine = false;
  }

  private cut(): void {
    const { text } = this.written;
    if (text.length <= MAX_CHARACTERS) return;
    this.written = { ...this.written, text: text.slice(-MAX_CHARACTERS), isCut: true };
  }
}
