import { useEffect, useMemo, useState } from 'preact/hooks';
import { queryString } from '../api/client';
import { type EventFilter, type JobRef, STATES, type Status } from '../api/types';

// Everything that a view shows is named in the URL's hash: links can be shared, and proxies never see it.

export type QueueTab = Status | 'schedules';

export type Route =
  | { page: 'overview' }
  | { page: 'queue'; name: string; tab?: QueueTab; cursor?: string }
  | { page: 'job'; job: JobRef }
  | { page: 'events'; filter: EventFilter }
  | { page: 'unknown' };

export const links = {
  overview: '#/',
  queue: (name: string, tab?: QueueTab, cursor?: string): string =>
    `#/queues/${encodeURIComponent(name)}${queryString({ tab, cursor })}`,
  job: ({ queueName, id }: JobRef): string => `${links.queue(queueName)}/jobs/${encodeURIComponent(id)}`,
  events: ({ queues, types, text }: Partial<EventFilter> = {}): string =>
    `#/events${queryString({ queue: queues, type: types, text: text || undefined })}`,
};

export function navigate(link: string): void {
  location.hash = link;
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const update = () => setHash(location.hash);
    update();
    addEventListener('hashchange', update);
    return () => removeEventListener('hashchange', update);
  }, []);
  return useMemo(() => parse(hash), [hash]);
}

function parse(hash: string): Route {
  const [path = '', search] = hash.slice(1).split('?');
  const query = new URLSearchParams(search);
  const [section, name, kind, id, ...rest] = segments(path) ?? ['unknown'];

  if (!section) return { page: 'overview' };
  if (section === 'events' && !name) {
    const queues = [...new Set(query.getAll('queue'))].filter(Boolean);
    const types = [...new Set(query.getAll('type'))].filter(Boolean);
    return { page: 'events', filter: { queues, types, text: query.get('text') ?? undefined } };
  }
  if (section === 'queues' && name && !kind) {
    const tab = ([...STATES, 'schedules'] as const).find((known) => known === query.get('tab'));
    return { page: 'queue', name, tab, cursor: query.get('cursor') ?? undefined };
  }
  if (section === 'queues' && name && kind === 'jobs' && id && rest.length === 0) {
    return { page: 'job', job: { queueName: name, id } };
  }
  return { page: 'unknown' };
}

function segments(path: string): string[] | null {
  try {
    return path.split('/').filter(Boolean).map(decodeURIComponent);
  } catch {
    return null; // A link that was cut in the middle of an escape.
  }
}
