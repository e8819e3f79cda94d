import { type Api, ApiError } from '../../api/client';
import type { EventFilter } from '../../api/types';

const RECONNECT_MS = 2000;
/** The server sends a comment every 15 seconds, so a longer silence is a dead connection. */
const SILENCE_MS = 35_000;

export type Connection = { is: 'connecting' | 'live' } | { is: 'broken'; why: string };

export interface Listener {
  onEvent(json: string): void;
  onDropped(count: number): void;
  /** `lastHeard` is the time up to which nothing was missed. */
  onConnection(connection: Connection, lastHeard: number): void;
}

/** One connection to the event stream, shared by any number of listeners. It reconnects whenever it breaks. */
export class Stream {
  readonly listeners = new Set<Listener>();
  connection: Connection = { is: 'connecting' };
  private lastHeard = Date.now();
  private readonly stop = new AbortController();

  constructor(
    private readonly api: Api,
    private readonly filter: EventFilter,
  ) {
    this.follow();
  }

  close(): void {
    this.stop.abort();
  }

  private async follow(): Promise<void> {
    while (!this.stop.signal.aborted) {
      const why = await this.read().then(
        () => 'The server closed the stream.',
        (error) => ApiError.from(error).message,
      );
      this.change({ is: 'broken', why });
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
  }

  private async read(): Promise<void> {
    const silent = new AbortController();
    const watch = () => setTimeout(() => silent.abort(), SILENCE_MS);
    let watchdog = watch();
    let dropped = 0;
    const onBytes = () => {
      clearTimeout(watchdog);
      watchdog = watch();
      this.lastHeard = Date.now();
      // The stream counts as live at its first data, not at its headers, because a buffering proxy may forward the
      // headers and nothing else.
      if (this.connection.is !== 'live') this.change({ is: 'live' });
    };
    try {
      await this.api.events(this.filter, {
        signal: AbortSignal.any([this.stop.signal, silent.signal]),
        onBytes,
        onEvent: ({ event, data }) => {
          if (event !== 'dropped') {
            for (const listener of this.listeners) listener.onEvent(data);
            return;
          }
          const total: number = JSON.parse(data).dropped;
          for (const listener of this.listeners) listener.onDropped(total - dropped);
          dropped = total;
        },
      });
    } finally {
      clearTimeout(watchdog);
    }
  }

  private change(connection: Connection): void {
    this.connection = connection;
    for (const listener of this.listeners) listener.onConnection(connection, this.lastHeard);
  }
}
