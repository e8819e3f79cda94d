import { useRef } from 'preact/hooks';
import { ApiError } from '../../../api/client';
import { type Job, statusOf } from '../../../api/types';
import { counted, formatCount, plural, shortId } from '../../../lib/format';
import { useRemembered } from '../../../lib/remembered';
import { useSession } from '../../../shell/session';
import { Action, Shortfall } from '../../../ui/action';
import type { Column } from '../../../ui/table';
import { CHANGES, type Change } from './changes';
import { Consequences, consequencesOf } from './consequences';

export interface Selection {
  /** The rows stop updating while any are selected, so that they do not move under the pointer. */
  rows: readonly Job[];
  chosen: Job[];
  column: Column<Job>;
  clear(): void;
}

export function useSelection(key: string, live: Job[]): Selection {
  const [held, setHeld] = useRemembered<{ rows: readonly Job[]; chosen: Job[] }>(`selection ${key}`);
  const anchor = useRef<Job>(undefined);
  const { rows, chosen } = held ?? { rows: live, chosen: [] as Job[] };

  function set(rows: readonly Job[], jobs: readonly Job[], on: boolean) {
    const next = rows.filter((job) => (jobs.includes(job) ? on : chosen.includes(job)));
    setHeld(next.length > 0 ? { rows, chosen: next } : undefined);
  }

  /** With Shift held, this also covers the rows between this one and the one that was clicked before. */
  function toggle(job: Job, rows: readonly Job[], { shiftKey }: MouseEvent) {
    const ends = [
      job,
      shiftKey && anchor.current && rows.includes(anchor.current) ? anchor.current : job,
    ].map((end) => rows.indexOf(end));
    anchor.current = job;
    set(rows, rows.slice(Math.min(...ends), Math.max(...ends) + 1), !chosen.includes(job));
  }

  const all = chosen.length === rows.length;
  const column: Column<Job> = {
    title: 'Select',
    class: 'pick',
    head: (
      <label>
        <input
          type="checkbox"
          checked={all}
          indeterminate={!all && chosen.length > 0}
          onClick={() => set(rows, rows, !all)}
        />
        <span class="unseen">Select this page</span>
      </label>
    ),
    cell: (job, shown) => (
      <label>
        <input
          type="checkbox"
          aria-label={`Select ${job.name} ${shortId(job.id)}`}
          checked={chosen.includes(job)}
          onClick={(event) => toggle(job, shown, event)}
        />
      </label>
    ),
  };
  return { rows, chosen, column, clear: () => setHeld(undefined) };
}

export function SelectionActions({ selection: { chosen, clear } }: { selection: Selection }) {
  const { api } = useSession();

  /** Each job is changed only if it is still in the state that its row shows. */
  async function apply({ kind, past }: Change, jobs: Job[]) {
    let [done, moved] = [0, 0];
    const refusals: string[] = [];
    try {
      for (const job of jobs) {
        const query = { ifState: statusOf(job) };
        try {
          await (kind === 'remove' ? api.removeJob(job, query) : api.changeJob(job, kind, query));
          done++;
        } catch (cause) {
          const { code, message } = ApiError.from(cause);
          if (code === 'invalid_job_state' || code === 'job_not_found') moved++;
          else if (code === 'conflict') refusals.push(message);
          else
            throw new Shortfall(
              `${past} ${formatCount(done)} of ${plural(jobs.length, 'job')}, and stopped at ${job.name}. ${message}`,
            );
        }
      }
    } finally {
      clear();
    }
    if (done === jobs.length) return `${past} ${plural(done, 'job')}.`;
    const report = [
      `${past} ${formatCount(done)} of ${plural(jobs.length, 'job')}.`,
      moved > 0 &&
        `${formatCount(moved)} had moved on from the state shown, and ${moved === 1 ? 'was' : 'were'} left alone.`,
      refusals.length > 0 && `${counted(refusals.length, 'was', 'were')} refused. ${refusals[0]}`,
    ];
    throw new Shortfall(report.filter(Boolean).join(' '));
  }

  return (
    <>
      {CHANGES.map((change) => {
        const { kind, verb, icon } = change;
        const jobs = chosen.filter((job) => change.from.includes(statusOf(job)));
        if (jobs.length === 0) return null;
        const accept = `${verb} ${plural(jobs.length, 'job')}`;
        const harmless = change.harmless && jobs.every(({ state }) => state !== 'completed');
        const isPlain = harmless && consequencesOf(kind, jobs).length === 0;
        const detail = <Consequences change={change} jobs={jobs} isWhole />;
        const question = isPlain ? undefined : { title: `${accept}?`, detail, accept, harmless };
        return (
          <Action
            key={kind}
            small
            label={`${verb} ${jobs.length}`}
            icon={icon}
            question={question}
            run={() => apply(change, jobs)}
          />
        );
      })}
      <button type="button" class="button small" data-once onClick={clear}>
        Clear
      </button>
    </>
  );
}
