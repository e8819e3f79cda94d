// Works out which retention is in force for a queue, and how many jobs a change to a retention deletes.

import { type Api, ApiError } from '../../api/client';
import type { QueueOverview, Settings } from '../../api/types';
import { plural } from '../../lib/format';
import type { Question } from '../../shell/session';
import { countJobs } from './jobs/survey';

const ENDINGS = ['completed', 'failed'] as const;
export type Ending = (typeof ENDINGS)[number];

const MAX_LISTED = 8;

/** A queue's rule for one ending replaces the whole of the store's rule, so an age and a count never mix. */
export function ruleOf(
  settings: Settings | undefined,
  ending: Ending,
  change?: Settings,
): Settings | undefined {
  const partOf = (tree?: Settings) =>
    (tree?.retention as Settings | undefined)?.[ending] as Settings | undefined;
  const limits = Object.entries({ ...partOf(settings), ...partOf(change) }).filter(
    ([, value]) => value !== null,
  );
  return limits.length > 0 ? Object.fromEntries(limits) : undefined;
}

/** Both limits remove the oldest jobs first, so the stricter limit alone decides how many go. */
async function countBeyond(api: Api, queue: QueueOverview, ending: Ending, { age, count }: Settings) {
  const total = queue.counts[ending];
  const surplus = typeof count === 'number' ? Math.max(0, total - count) : 0;
  if (age === undefined || total === 0) return surplus;
  const states = ending === 'failed' ? (['failed', 'cancelled'] as const) : [ending];
  const until = typeof age === 'number' ? `${age}ms` : String(age);
  try {
    return Math.max(surplus, (await countJobs(api, queue.name, { states: [...states], until })).count);
  } catch (cause) {
    if (ApiError.from(cause).code !== 'invalid_argument') throw cause;
    throw new ApiError('invalid_argument', `Invalid retention.${ending}.age: it is not a duration`);
  }
}

/** The question before a change to a queue's retention, or with `null` to the store's. There is none if no job goes. */
export async function askAboutRetention(
  api: Api,
  name: string | null,
  change: Settings,
): Promise<Question | undefined> {
  const queues = name === null ? (await api.overview()).queues : [await api.queueOverview(name)];
  const defaults = await api.settings(null);
  const changed = ENDINGS.filter((ending) => (change.retention as Settings | undefined)?.[ending]);
  const losses: { count: number; words: string }[] = [];
  for (const queue of queues.filter(({ counts }) => changed.some((ending) => counts[ending] > 0))) {
    const own = await api.settings(queue.name);
    for (const ending of changed) {
      if (name === null && ruleOf(own, ending)) continue;
      const rule =
        name === null
          ? ruleOf(defaults, ending, change)
          : (ruleOf(own, ending, change) ?? ruleOf(defaults, ending));
      const count = rule ? await countBeyond(api, queue, ending, rule) : 0;
      const noun = ending === 'failed' ? 'failed or cancelled job' : 'completed job';
      if (count > 0) losses.push({ count, words: `${queue.name}: ${plural(count, noun)}` });
    }
  }
  if (losses.length === 0) return undefined;

  const total = losses.reduce((sum, { count }) => sum + count, 0);
  const listed = losses.toSorted((a, b) => b.count - a.count).slice(0, MAX_LISTED);
  return {
    title: `Delete up to ${plural(total, 'job')} now?`,
    accept: 'Save and delete',
    detail: (
      <>
        <ul class="tags">
          {listed.map(({ words }) => (
            <li key={words}>{words}</li>
          ))}
          {losses.length > MAX_LISTED && <li>and more</li>}
        </ul>
        <p>
          These jobs are beyond the new retention, and are deleted for good with their data and logs. A job
          stays if it has its own rule for removal, or if its parent still needs it.
        </p>
      </>
    ),
  };
}
