import { createParser } from 'eventsource-parser';
import { type Api, ApiError } from '../../api/client';
import type { EventFilter, LifecycleEvent } from '../../api/types';

export const MAX_ROWS = 100;
const RECONNECT_MS = 2000;

export interface Row extends LifecycleEvent {
  /** The event's place in this tail: events have no id of their own. */
  serial: number;
}

export interface TailStatus {
  connection: 'connecting' | 'live' | ApiError;
  received: number;
  /** Events that the server dropped because this browser read too slowly. */
  dropped: number;
}

/**
 * Follows the event stream, through reconnects, and keeps its newest events.
 * They stay text until `rows()` asks for them, so the cost of showing a tail does not grow with its rate.
 */
export class Tail {
  status: TailStatus = { connection: 'connecting', received: 0, dropped: 0 };
  private unparsed: string[] = [];
  private parsed: Row[] = [];

  async follow(api: Api, filter: EventFilter, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const error = await this.read(api, filter, signal).catch((error: unknown) => error);
      this.update({ connection: ApiError.from(error) });
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
  }

  /** Whether the news since `rows()` would replace every row. */
  get isFlooded(): boolean {
    return this.unparsed.length >= MAX_ROWS;
  }

  /** Newest first; the same array until there is news. */
  rows(): Row[] {
    if (this.unparsed.length === 0) return this.parsed;
    const fresh = this.unparsed
      .slice(-MAX_ROWS)
      .reverse()
      .map((json, age): Row => ({ ...JSON.parse(json), serial: this.status.received - age }));
    this.unparsed = [];
    this.parsed = [...fresh, ...this.parsed].slice(0, MAX_ROWS);
    return this.parsed;
  }

  clear(): void {
    this.unparsed = [];
    this.parsed = [];
  }

  private async read(api: Api, filter: EventFilter, signal: AbortSignal): Promise<void> {
    const stream = await api.events(filter, signal);
    const droppedBefore = this.status.dropped;
    const parser = createParser({
      onEvent: ({ event, data }) => {
        if (event === 'dropped') this.update({ dropped: droppedBefore + JSON.parse(data).dropped });
        else this.receive(data);
      },
    });
    this.update({ connection: 'live' });
    await stream.pipeTo(new WritableStream({ write: (chunk) => parser.feed(chunk) }));
  }

  private receive(json: string): void {
    this.update({ received: this.status.received + 1 });
    // Nobody takes the rows while the tail is paused or its tab is hidden.
    if (this.unparsed.push(json) > 2 * MAX_ROWS) this.unparsed.splice(0, MAX_ROWS);
  }

  private update(change: Partial<TailStatus>): void {
    this.status = { ...this.status, ...change };
  }
}
