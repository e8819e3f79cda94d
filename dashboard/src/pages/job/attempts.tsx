import { useState } from 'preact/hooks';
import type { Job, Attempt as StoredRun } from '../../api/types';
import { formatSpan, plural } from '../../lib/format';
import { readable } from '../../lib/terminal';
import { Badge, type Tone } from '../../ui/badge';
import { Panel } from '../../ui/page';
import { Clipped } from '../../ui/table';
import { Time } from '../../ui/values';
import { Fold, ShowMore } from './fold';
import { Code, Logs } from './payloads';
import { isFinished } from './phase';

const ATTEMPTS_AT_FIRST = 10;
const RUNS_AT_FIRST = 3;

/** The status `unknown` is for a run that was under way when its job was last seen. */
type Run = Omit<StoredRun, 'status'> & { status: StoredRun['status'] | 'unknown' };

const asLastSeen = (run: Run): Run => ({ ...run, status: run.status ?? 'unknown' });

const LOOKS: Record<NonNullable<Run['status']> | 'running', [string, Tone]> = {
  running: ['Running', 'blue'],
  unknown: ['Unknown', 'grey'],
  completed: ['Completed', 'green'],
  failed: ['Failed', 'red'],
  cancelled: ['Cancelled', 'grey'],
  stalled: ['Stalled', 'amber'],
  released: ['Handed back', 'grey'],
  postponed: ['Postponed', 'amber'],
};

/**
 * Groups runs by attempt, newest first. Only a failure spends an attempt, so an attempt that sleeps, stalls or is
 * released has several runs.
 */
function byAttempt(runs: Run[]): [Run, ...Run[]][] {
  const attempts: [Run, ...Run[]][] = [];
  for (const run of runs.toReversed()) {
    const last = attempts.at(-1);
    if (last?.[0].attempt === run.attempt) last.push(run);
    else attempts.push([run]);
  }
  return attempts;
}

/** The latest attempt and the latest failed attempt start expanded. */
export function Attempts({ job, gone, undoAttempt }: { job: Job; gone: boolean; undoAttempt?: number }) {
  const [showAll, setShowAll] = useState(false);
  const attempts = byAttempt(gone ? job.attemptLogs.map(asLastSeen) : job.attemptLogs);
  const hidden = showAll ? 0 : Math.max(0, attempts.length - ATTEMPTS_AT_FIRST);
  const latestFailed = attempts.find(([run]) => run.status === 'failed');
  return (
    <Panel title="Attempts">
      {attempts.length === 0 && (
        <p class="panel-body muted">This job {isFinished(job) ? 'never started' : 'has not started'}.</p>
      )}
      {attempts.slice(0, attempts.length - hidden).map((runs, age) => (
        <Attempt
          key={runs[0].attempt}
          runs={runs}
          isUndo={runs[0].attempt === undoAttempt}
          unfold={age === 0 || runs === latestFailed}
        />
      ))}
      {hidden > 0 && (
        <ShowMore onClick={() => setShowAll(true)}>Show {plural(hidden, 'earlier attempt')}</ShowMore>
      )}
    </Panel>
  );
}

function Attempt({ runs, isUndo, unfold }: { runs: [Run, ...Run[]]; isUndo: boolean; unfold: boolean }) {
  const [showAll, setShowAll] = useState(false);
  const [latest] = runs;
  const hidden = showAll ? 0 : Math.max(0, runs.length - RUNS_AT_FIRST);
  const summary = (
    <>
      <strong>{isUndo ? 'Undoing' : `Attempt ${latest.attempt}`}</strong>
      {/* The run that finishes the undoing is stored as released. */}
      {!(isUndo && latest.status === 'released') && <Outcome run={latest} />}
      <Clipped text={latest.error} />
      <span class="muted timing">
        {runs.length > 1
          ? plural(runs.length, 'run')
          : latest.status !== 'unknown' && formatSpan(latest.startedAt, latest.endedAt)}
      </span>
    </>
  );
  const body = () => (
    <>
      {runs.slice(0, runs.length - hidden).map((run, age) => (
        <RunDetail key={runs.length - age} run={run} isAlone={runs.length === 1} />
      ))}
      {hidden > 0 && (
        <ShowMore onClick={() => setShowAll(true)}>Show {plural(hidden, 'earlier run')}</ShowMore>
      )}
    </>
  );
  return <Fold class="attempt" summary={summary} unfold={unfold} body={body} />;
}

function RunDetail({ run, isAlone }: { run: Run; isAlone: boolean }) {
  const { error, stacktrace } = run;
  // A stack begins with its error's message, unless that was changed later.
  const trace = stacktrace?.includes(error ?? '')
    ? stacktrace
    : [error, stacktrace].filter(Boolean).join('\n');
  return (
    <div class="run">
      <div class="run-head">
        {!isAlone && <Outcome run={run} />}
        <span>
          Started <Time iso={run.startedAt} />
          {!isAlone && run.status !== 'unknown' && `, for ${formatSpan(run.startedAt, run.endedAt)}`}
        </span>
        {run.workerId && (
          <span>
            Worker <span class="mono selectable">{run.workerId}</span>
          </span>
        )}
        <span>{run.logs.length > 0 ? plural(run.logs.length, 'log line') : 'No logs'}</span>
      </div>
      {run.logs.length > 0 && <Logs lines={run.logs} />}
      {trace && (
        <div class="trace">
          <Code>{readable(trace)}</Code>
        </div>
      )}
    </div>
  );
}

function Outcome({ run }: { run: Run }) {
  const [label, tone] = LOOKS[run.status ?? 'running'];
  return <Badge tone={tone}>{label}</Badge>;
}

/** Shows the log lines that belong to no stored attempt, such as those written from outside a handler. */
export function OtherLogs({ job }: { job: Job }) {
  const placed = new Map<string, number>();
  for (const line of job.attemptLogs.flatMap((run) => run.logs))
    placed.set(line, (placed.get(line) ?? 0) + 1);
  const lines = job.logs.filter((line) => {
    const times = placed.get(line) ?? 0;
    placed.set(line, times - 1);
    return times <= 0;
  });
  if (lines.length === 0) return null;
  return (
    <Panel title="Other logs" aside={<span class="muted">Not from an attempt above</span>}>
      <Logs lines={lines} />
    </Panel>
  );
}
