import type { ComponentChildren } from 'preact';
import type { Api } from '../../../../api/client';
import type { Job } from '../../../../api/types';
import { formatCount, plural } from '../../../../lib/format';
import { readable } from '../../../../lib/terminal';
import { findMatches, type Match } from './matches';

const SAMPLE = 50;
const MAX_LINES = 6;

const isWhole = (match?: Match): boolean => match?.excerpt[0] === '' && match.excerpt[2] === '';

function placeOf(match?: Match): string {
  if (!match) return 'somewhere';
  if (match.kind !== 'data') return `in the ${match.kind}`;
  return isWhole(match) ? `as the whole of ${match.place}` : `as a part of ${match.place}`;
}

/**
 * The part of a bulk question that says where the jobs have the text that was searched for. Unless all the jobs have it
 * for the same reason, the user must tick a box to go ahead.
 */
export async function warnAboutText(
  api: Api,
  text: string,
  jobs: Job[],
  total: number,
): Promise<ComponentChildren> {
  const best = await Promise.all(
    jobs.slice(0, SAMPLE).map(async (job) => (await findMatches(api, job, text))[0]),
  );
  const places = [...Map.groupBy(best, placeOf)].toSorted(([, a], [, b]) => b.length - a.length);
  // A list has each job's error, so more jobs can be checked for an error than for their data.
  const isInErrors =
    jobs.length >= total && jobs.every((job) => job.failedReason?.toLowerCase().includes(text.toLowerCase()));
  const isUniform = places.length === 1 && (isInErrors || (best.length >= total && best.every(isWhole)));
  return (
    <>
      <p>
        {best.length < total ? `The first ${formatCount(best.length)} have` : 'They have'} “{text}”:
      </p>
      <ul class="effects">
        {places.slice(0, MAX_LINES).map(([place, matches]) => (
          <li key={place}>
            {plural(matches.length, 'job')} {place}
            {matches[0] && !isWhole(matches[0]) && (
              <>
                , such as <code>{readable(matches[0].excerpt.join(''))}</code>
              </>
            )}
          </li>
        ))}
        {places.length > MAX_LINES && <li>others in other places</li>}
      </ul>
      {!isUniform && (
        <label class="check fate">
          <input type="checkbox" required />I mean every job that has this text anywhere
        </label>
      )}
    </>
  );
}
