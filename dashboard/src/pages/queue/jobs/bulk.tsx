import { useRef } from 'preact/hooks';
import type { JobFilter, QueueOverview, Status } from '../../../api/types';
import { formatCount, plural } from '../../../lib/format';
import type { Filter } from '../../../lib/routes';
import { countOf } from '../../../lib/trouble';
import { timeOf } from '../../../lib/typed-time';
import { useSession } from '../../../shell/session';
import { Action, Shortfall } from '../../../ui/action';
import { STATE_LOOKS } from '../../../ui/badge';
import { CHANGES, type Change } from './changes';
import { Consequences } from './consequences';
import { describe } from './filters';
import { warnAboutText } from './search/text-warning';
import { countJobs, survey } from './survey';

/** What can be done to all the jobs that the list's filter matches, on every page. */
export function BulkActions({ queue, tab, filter }: { queue: QueueOverview; tab?: Status; filter: Filter }) {
  return (
    <>
      {CHANGES.map((change) => {
        const { kind, from } = change;
        // With no state selected, a retry covers only failed jobs. Users do not mean to rerun completed or cancelled
        // ones.
        const meant = tab ? [tab] : kind === 'retry' ? (['failed'] as const) : from;
        const states = meant.filter((status) => from.includes(status));
        if (kind === 'promote' || !states.some((status) => countOf(queue, status) > 0)) return null;
        const label = kind === 'retry' && !tab ? 'Retry all failed' : `${change.verb} all`;
        return (
          <BulkAction
            key={kind}
            {...change}
            kind={kind}
            label={label}
            queue={queue.name}
            filter={{ ...filter, states }}
          />
        );
      })}
    </>
  );
}

type Props = Change & {
  kind: 'retry' | 'cancel' | 'remove';
  label: string;
  queue: string;
  filter: JobFilter;
};

function BulkAction({ label, queue, filter, ...change }: Props) {
  const { kind, verb, past, icon, harmless } = change;
  const { api, notify } = useSession();
  const announced = useRef({ filter, count: 0 });

  async function question() {
    const place = location.hash;
    // The filter ends at a fixed moment, the present at the latest, and is limited to the counted number. So a job that is
    // added, or that grows old enough, while the question is open is not changed.
    const now = Date.parse((await api.overview()).now) + 1;
    const until = new Date(filter.until ? Math.min(timeOf(filter.until, now), now) : now);
    const fixed = { ...filter, until: until.toJSON() ?? filter.until };
    const { count } = await countJobs(api, queue, fixed, (count) => {
      notify('busy', `Counting the jobs: ${formatCount(count)} so far…`);
      return location.hash === place;
    });
    if (location.hash !== place)
      throw new Shortfall('The page was left while the jobs were counted, so nothing was changed.');
    if (count === 0) throw new Shortfall(`There is no such job to ${kind}.`);
    const surveyed = await survey(api, queue, fixed);
    const warning = filter.text && (await warnAboutText(api, filter.text, surveyed.jobs, count));
    announced.current = { filter: fixed, count };
    const states = filter.states?.map((status) => STATE_LOOKS[status].label) ?? [];
    const parts = [
      `Queue: ${queue}`,
      `State: ${states.length === Object.keys(STATE_LOOKS).length ? 'any' : states.join(', ')}`,
      ...describe(filter).map(({ words }) => words),
    ];
    return {
      title: `${verb} ${plural(count, 'job')}?`,
      accept: `${verb} ${plural(count, 'job')}`,
      harmless: harmless && surveyed.jobs.every(({ state }) => state !== 'completed'),
      detail: (
        <>
          <ul class="tags">
            {parts.map((words) => (
              <li key={words}>{words}</li>
            ))}
          </ul>
          {warning}
          <Consequences change={change} {...surveyed} />
        </>
      ),
    };
  }

  async function run() {
    const { filter, count: counted } = announced.current;
    notify('busy', `Working through ${plural(counted, 'job')}…`);
    const { count } = await api.changeJobs(queue, kind, filter, counted);
    if (count >= counted) return `${past} ${plural(count, 'job')}.`;
    throw new Shortfall(
      `${past} ${formatCount(count)} of ${plural(counted, 'job')}. The rest had changed since they were counted, or could not take it.`,
    );
  }

  return <Action small label={label} icon={icon} question={question} run={run} />;
}
