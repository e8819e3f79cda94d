// Finds where in a job a text was found. The server only says which jobs match.

import { useRef } from 'preact/hooks';
import { type Api, ApiError } from '../../../../api/client';
import type { Job } from '../../../../api/types';
import { compact, leaves } from '../../../../lib/json';
import { ON_DEMAND, usePoll } from '../../../../lib/poll';
import { useSession } from '../../../../shell/session';
import type { FieldMatch } from './fields';

const MAX_PLACES = 3;
const CONTEXT = 24;

export interface Match {
  /** A dotted path into the data, or words for another part of the job, which a field named `id` cannot be taken for. */
  place: string;
  kind: 'id' | 'error' | 'data';
  /** The matching text, between a little of what comes before and after it. */
  excerpt: [before: string, found: string, after: string];
  /** Is set if the text is the whole value of a field. */
  field?: FieldMatch;
}

/** Resolves with a job's data as JSON text. A job that has been removed meanwhile has none. */
export async function readData(api: Api, job: Job, signal?: AbortSignal): Promise<string> {
  try {
    return (await api.job(job, signal)).raw.data;
  } catch (cause) {
    if (['job_not_found', 'invalid_argument'].includes(ApiError.from(cause).code)) return 'null';
    throw cause;
  }
}

function excerptOf(value: string, text: string): Match['excerpt'] | undefined {
  const start = value.toLowerCase().indexOf(text.toLowerCase());
  if (start < 0) return undefined;
  const end = start + text.length;
  return [
    (start > CONTEXT ? '…' : '') + value.slice(Math.max(0, start - CONTEXT), start),
    value.slice(start, end),
    value.slice(end, end + 2 * CONTEXT) + (value.length > end + 2 * CONTEXT ? '…' : ''),
  ];
}

/** Returns the first few places that have the text, with whole values first. */
function matchesIn(job: Job, data: string, text: string): Match[] {
  const whole: Match[] = [];
  const partial: Match[] = [];
  const look = (kind: Match['kind'], place: string, value: string) => {
    const excerpt = partial.length < MAX_PLACES && excerptOf(value, text);
    if (excerpt) partial.push({ kind, place, excerpt });
  };
  look('error', 'job error', job.failedReason ?? '');
  for (const { path, json } of leaves(data)) {
    const [place, value] = [path.join('.'), json.startsWith('"') ? JSON.parse(json) : json];
    if (place !== '' && value.toLowerCase() === text.toLowerCase()) {
      whole.push({
        kind: 'data',
        place,
        excerpt: ['', value, ''],
        field: { part: 'data', path: place, json },
      });
    } else look('data', place || 'data', value);
    if (whole.length === MAX_PLACES) break;
  }
  look('id', 'job id', job.id);
  // The text may be in a key, or span several values.
  if (whole.length + partial.length === 0) look('data', 'data', compact(data));
  return [...whole, ...partial].slice(0, MAX_PLACES);
}

export const findMatches = async (api: Api, job: Job, text: string, signal?: AbortSignal): Promise<Match[]> =>
  matchesIn(job, await readData(api, job, signal), text);

/** Lists come without data, so each listed job's data is read once, and not at each poll of the list. */
export function useMatches(jobs: readonly Job[], text?: string): (job: Job) => Match[] | undefined {
  const { api } = useSession();
  const known = useRef(new Map<string, Match[]>());
  const keyOf = (job: Job) => JSON.stringify([text, job.id, job.createdAt, job.failedAt]);
  async function load(signal: AbortSignal) {
    if (!text) return;
    const read = async (job: Job) =>
      [keyOf(job), known.current.get(keyOf(job)) ?? (await findMatches(api, job, text, signal))] as const;
    const entries = await Promise.all(jobs.map(read));
    if (!signal.aborted) known.current = new Map(entries);
  }
  usePoll(text ? jobs.map(keyOf).join() : '', load, ON_DEMAND);
  return (job) => known.current.get(keyOf(job));
}
