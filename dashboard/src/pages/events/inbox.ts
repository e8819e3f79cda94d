import type { EventFilter, LifecycleEvent } from '../../api/types';
import type { Connection, Listener } from './stream';

export const MAX_ROWS = 100;

/** A place in the tail where events are missing. */
export type Gap =
  | { gap: 'dropped'; count: number /** Some of them may not have matched the filter. */; atMost: boolean }
  | { gap: 'broken' | 'outage' | 'away'; from: number; to: number };

/** What has happened since a tab last asked. */
export interface News {
  connection: Connection;
  /** The newest events, as JSON text, and the gaps between them; oldest first. */
  items: (string | Gap)[];
  received: number;
  dropped: number;
  breaks: number;
}

/**
 * Buffers one tab's events until the tab takes them. The buffer is bounded, so a hidden or paused tab costs a fixed
 * amount of memory. Events are parsed only if they must be filtered here, so that a high event rate stays cheap.
 */
export class Inbox implements Listener {
  private news: News;
  private brokenSince?: number;

  /** `filter` is the part of the tab's filter that the server does not apply. */
  constructor(
    private readonly filter: EventFilter,
    connection: Connection,
  ) {
    this.news = noNews(connection);
  }

  take(): News {
    const { news } = this;
    this.news = noNews(news.connection);
    return { ...news, items: news.items.slice(-MAX_ROWS) };
  }

  onEvent(json: string): void {
    if (this.isFiltered && !matches(JSON.parse(json), this.filter)) return;
    this.news.received++;
    this.add(json);
  }

  onDropped(count: number): void {
    this.news.dropped += count;
    this.add({ gap: 'dropped', count, atMost: this.isFiltered });
  }

  onConnection(connection: Connection, lastHeard: number): void {
    if (connection.is === 'broken' && this.news.connection.is === 'live') this.brokenSince = lastHeard;
    if (connection.is === 'live' && this.brokenSince) {
      this.news.breaks++;
      this.add({ gap: 'broken', from: this.brokenSince, to: Date.now() });
      this.brokenSince = undefined;
    }
    this.news.connection = connection;
  }

  private get isFiltered(): boolean {
    const { queues, types, text } = this.filter;
    return queues.length > 0 || types.length > 0 || Boolean(text);
  }

  private add(item: string | Gap): void {
    if (this.news.items.push(item) > 2 * MAX_ROWS) this.news.items.splice(0, MAX_ROWS);
  }
}

const noNews = (connection: Connection): News => ({
  connection,
  items: [],
  received: 0,
  dropped: 0,
  breaks: 0,
});

function matches(event: LifecycleEvent, { queues, types, text = '' }: EventFilter): boolean {
  const wanted = text.toLowerCase();
  const endsInCancel = event.event_type === 'archived' && event.reason === 'cancelled';
  return (
    (queues.length === 0 || queues.includes(event.queue)) &&
    (types.length === 0 ||
      types.includes(event.event_type) ||
      (endsInCancel && types.includes('canceled'))) &&
    [event.type, event.id, event.last_error].some((field) => field.toLowerCase().includes(wanted))
  );
}
