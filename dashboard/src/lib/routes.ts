import { useLayoutEffect, useMemo, useState } from 'preact/hooks';
import { type EventFilter, type JobFilter, type JobRef, STATUSES, type Status } from '../api/types';

// Everything that a view shows is named in the URL's hash: links can be shared, and proxies never see it.

const SECTIONS = ['groups', 'schedules', 'settings'] as const;
export type Section = (typeof SECTIONS)[number];

/** When no tab is given, the page lists the jobs of all states. */
export type QueueTab = Status | Section;

export const isSection = (tab?: QueueTab): tab is Section => SECTIONS.some((section) => section === tab);

export const FILTER_FIELDS = ['text', 'data', 'meta', 'name', 'group', 'since', 'until'] as const;
export type Filter = Omit<JobFilter, 'states'>;

export type QueueView = Filter & { tab?: QueueTab; cursor?: string; page?: string; range?: string };
export type OverviewView = { text?: string; sort?: string; page?: string; range?: string };
export type WorkersView = { text?: string; queue?: string; page?: string };

export type Route =
  | { page: 'overview'; view: OverviewView }
  | { page: 'queue'; name: string; view: QueueView }
  | { page: 'job'; job: JobRef }
  | { page: 'workers'; view: WorkersView }
  | { page: 'audit'; cursor?: string }
  | { page: 'find'; id?: string }
  | { page: 'events'; filter: EventFilter }
  | { page: 'unknown' };

/** An array repeats its key for each item, and empty text is left out. */
function withQuery(path: string, view: Record<string, string | string[] | undefined>): string {
  const pairs = Object.entries(view).flatMap(([key, values]) =>
    [values || []].flat().map((value) => [key, value]),
  );
  return pairs.length > 0 ? `${path}?${new URLSearchParams(pairs)}` : path;
}

export const links = {
  overview: '#/',
  queues: (view: OverviewView): string => withQuery('#/', view),
  queue: (name: string, tab?: QueueTab): string => links.jobs(name, { tab }),
  jobs: (name: string, view: QueueView): string =>
    withQuery(`#/queues/${encodeURIComponent(name)}`, { ...view }),
  job: ({ queueName, id }: JobRef): string => `${links.queue(queueName)}/jobs/${encodeURIComponent(id)}`,
  workers: (view: WorkersView = {}): string => withQuery('#/workers', view),
  audit: (cursor?: string): string => withQuery('#/audit', { cursor }),
  find: (id?: string): string => withQuery('#/find', { id }),
  events: ({ queues, types, text }: Partial<EventFilter> = {}): string =>
    withQuery('#/events', { queue: queues, type: types, text }),
};

/** With `replace`, Back does not return to the present address. */
export function navigate(link: string, { replace = false } = {}): void {
  if (replace) location.replace(link);
  else location.hash = link;
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const update = () => setHash(location.hash);
    update();
    addEventListener('hashchange', update);
    return () => removeEventListener('hashchange', update);
  }, []);
  return useMemo(() => parse(hash), [hash]);
}

function parse(hash: string): Route {
  const [path = '', ...search] = hash.slice(1).split('?');
  const query = new URLSearchParams(search.join('?'));
  const [section, name, kind, id, ...rest] = segments(path) ?? ['unknown'];
  const pick = (...keys: string[]) =>
    Object.fromEntries(keys.map((key) => [key, query.get(key) || undefined]));
  const all = (key: string) => [...new Set(query.getAll(key))].filter(Boolean);

  if (!section) return { page: 'overview', view: pick('text', 'sort', 'page', 'range') };
  if (section === 'workers' && !name) return { page: 'workers', view: pick('text', 'queue', 'page') };
  if (section === 'audit' && !name) return { page: 'audit', ...pick('cursor') };
  if (section === 'find' && !name) return { page: 'find', ...pick('id') };
  if (section === 'events' && !name) {
    return { page: 'events', filter: { queues: all('queue'), types: all('type'), ...pick('text') } };
  }
  if (section === 'queues' && name && !kind) {
    const tab = [...STATUSES, ...SECTIONS].find((known) => known === query.get('tab')?.toLowerCase());
    return { page: 'queue', name, view: { tab, ...pick(...FILTER_FIELDS, 'range', 'cursor', 'page') } };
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
    return null; // The link was cut off in the middle of a percent escape.
  }
}
