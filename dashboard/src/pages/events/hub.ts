// A browser allows six HTTP/1.1 connections to a host across all its tabs, and each event stream occupies one
// permanently. So tabs share their streams through a hub, which runs in a shared worker.
import { Api } from '../../api/client';
import type { EventFilter } from '../../api/types';
import { Inbox } from './inbox';
import { Stream } from './stream';

/** Beyond this many filtered streams, further tabs share one unfiltered stream, and the hub filters it for them. */
const MAX_FILTERED_STREAMS = 2;
/**
 * A tab that is silent for this long is dropped, since a crashed tab cannot sign off. A hidden tab still asks once a
 * minute.
 */
const ABANDONED_MS = 180_000;

const EVERYTHING: EventFilter = { queues: [], types: [] };

/**
 * The messages that a tab sends to the hub. Each `take` is answered with `News`, or with `null` if the hub has dropped
 * the tab.
 */
export type Request = { join: EventFilter; token: string | null } | 'take' | 'leave';

const streams = new Map<string, Stream>();

export function serve(port: MessagePort): void {
  let member: ReturnType<typeof join> | undefined;
  let abandoned: ReturnType<typeof setTimeout> | undefined;
  function leave() {
    member?.leave();
    member = undefined;
  }
  port.onmessage = ({ data: request }: MessageEvent<Request>) => {
    clearTimeout(abandoned);
    if (request === 'leave') return leave();
    abandoned = setTimeout(leave, ABANDONED_MS);
    if (request === 'take') port.postMessage(member?.inbox.take() ?? null);
    else member = join(request.join, request.token);
  };
}

/** A job that is cancelled while it runs, or whose steps are undone, ends with the event `archived`. */
function typesToRequest(types: string[]): string[] {
  return types.includes('canceled') ? [...new Set([...types, 'archived'])] : types;
}

function join(filter: EventFilter, token: string | null) {
  const asked = { ...filter, types: typesToRequest(filter.types) };
  const keyOf = ({ queues, types }: EventFilter) =>
    JSON.stringify([token, queues.toSorted(), types.toSorted()]);
  const isOwn = streams.has(keyOf(asked)) || streams.size < MAX_FILTERED_STREAMS;
  const served = isOwn ? asked : EVERYTHING;
  const key = keyOf(served);
  const stream = streams.get(key) ?? new Stream(new Api(token), served);
  const isExact = isOwn && asked.types.length === filter.types.length;
  const inbox = new Inbox(isExact ? { ...EVERYTHING, text: filter.text } : filter, stream.connection);
  streams.set(key, stream);
  stream.listeners.add(inbox);

  function leave() {
    stream.listeners.delete(inbox);
    if (stream.listeners.size > 0) return;
    stream.close();
    streams.delete(key);
  }
  return { inbox, leave };
}
