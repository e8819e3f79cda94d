import type { EventFilter, LifecycleEvent } from '../../api/types';
import { ROOT } from '../../lib/root';
import { type Request, serve } from './hub';
import { type Gap, MAX_ROWS, type News } from './inbox';
import type { Connection } from './stream';

const TAKE_MS = 300;
/**
 * During a flood of events the list updates less often. Every update then replaces all rows, which is costly and too
 * fast to read.
 */
const FLOODED_TAKE_MS = 1000;
const HIDDEN_TAKE_MS = 5000;
/** How long to wait for the hub. A shared worker can die with another tab's process, and no event reports that. */
const ANSWER_MS = 15_000;

/** `serial` numbers the rows of this list, because events have no id of their own. */
export type Row = (LifecycleEvent | Gap) & { serial: number };

export interface Tail extends Omit<News, 'items'> {
  /** Newest first. It stays the same array until new events arrive. */
  rows: Row[];
}

export const NO_TAIL: Tail = {
  connection: { is: 'connecting' },
  rows: [],
  received: 0,
  dropped: 0,
  breaks: 0,
};

/** If the browser has no shared workers, or cannot start this one, the tab runs its own hub. */
let canShare = typeof SharedWorker !== 'undefined';

/** The count goes on from one visit to the next, because a tail keeps its rows between visits. */
let serial = 0;

/** Reports the tail, a few times a second, until the signal aborts. */
export async function follow(
  filter: EventFilter,
  token: string | null,
  signal: AbortSignal,
  report: (change: (tail: Tail) => Tail) => void,
): Promise<void> {
  let lostSince: number | undefined;

  function add({ items, connection, received, dropped, breaks }: News) {
    const fresh = items
      .map((item): Row => ({ ...(typeof item === 'string' ? JSON.parse(item) : item), serial: serial++ }))
      .reverse();
    report((tail) => ({
      connection,
      rows: fresh.length > 0 ? [...fresh, ...tail.rows].slice(0, MAX_ROWS) : tail.rows,
      received: tail.received + received,
      dropped: tail.dropped + dropped,
      breaks: tail.breaks + breaks,
    }));
  }

  while (!signal.aborted) {
    const hub = connect(signal);
    hub.send({ join: filter, token });
    let lastHeard: number | undefined;
    for (let news = await hub.take(); news && !signal.aborted; news = await hub.take()) {
      if (news.connection.is === 'live') {
        lastHeard = Date.now();
        if (lostSince) news.items.unshift({ gap: 'broken', from: lostSince, to: lastHeard });
        news.breaks += lostSince ? 1 : 0;
        lostSince = undefined;
      }
      add(news);
      await new Promise((resolve) => setTimeout(resolve, restAfter(news)));
    }
    hub.close();
    lostSince ??= lastHeard;
    const connection: Connection = { is: 'connecting' };
    if (!signal.aborted) report((tail) => ({ ...tail, connection }));
  }
}

function restAfter({ items }: News): number {
  if (document.hidden) return HIDDEN_TAKE_MS;
  return items.length >= MAX_ROWS ? FLOODED_TAKE_MS : TAKE_MS;
}

function connect(signal: AbortSignal) {
  let answer = (_news: News | null) => {};
  const port = openPort(() => answer(null));
  port.onmessage = ({ data }: MessageEvent<News | null>) => answer(data);
  const send = (request: Request) => port.postMessage(request);
  const leave = () => send('leave');
  addEventListener('pagehide', leave);
  signal.addEventListener('abort', leave);

  /** Resolves with `null` if the hub has died or has dropped this tab. */
  function take(): Promise<News | null> {
    const timer = setTimeout(() => answer(null), ANSWER_MS);
    send('take');
    return new Promise<News | null>((resolve) => {
      answer = resolve;
    }).finally(() => clearTimeout(timer));
  }

  function close() {
    leave();
    removeEventListener('pagehide', leave);
    signal.removeEventListener('abort', leave);
    port.close();
  }
  return { send, take, close };
}

function openPort(onFailure: () => void): MessagePort {
  if (canShare) {
    try {
      const worker = new SharedWorker(new URL('tail.js', ROOT), { type: 'module' });
      worker.onerror = () => {
        canShare = false;
        onFailure();
      };
      return worker.port;
    } catch {
      canShare = false; // This happens, for example, when the browser forbids storage.
    }
  }
  const { port1, port2 } = new MessageChannel();
  serve(port2);
  return port1;
}
