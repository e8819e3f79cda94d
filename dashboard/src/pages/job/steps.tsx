import { useRef, useState } from 'preact/hooks';
import type { Job, Step } from '../../api/types';
import { formatCount, formatDateTime, formatDuration, plural } from '../../lib/format';
import { type Polled, usePoll } from '../../lib/poll';
import { useSession } from '../../shell/session';
import type { Tone } from '../../ui/badge';
import { Loaded } from '../../ui/notices';
import { Panel } from '../../ui/page';
import { Fold, ShowMore } from './fold';
import { Code, Json } from './payloads';
import { endOf, hasStarted, isFinished, phaseOf } from './phase';

const INTERVAL_MS = 700;
/** A job may have 100,000 steps, so they are shown this many at a time. */
const AT_A_TIME = 50;

const KINDS = {
  step: '',
  sleep: 'sleep',
  waitFor: 'message',
  call: 'call',
  throttle: 'throttle',
  race: 'race',
  patch: 'patch',
  undo: 'undo',
};

/** Polls only while the steps can have changed, because each response holds all the steps with their results. */
export function useSteps(job: Job | undefined, gone: boolean): Polled<Step[]> {
  const { api } = useSession();
  const known = useRef<{ phase: string; steps: Step[] }>(undefined);
  async function load(signal: AbortSignal) {
    if (!job || !hasStarted(job)) return [];
    if (gone) return known.current?.steps ?? [];
    const phase = `${job.createdAt} ${phaseOf(job)}`;
    if (known.current?.phase !== phase || job.state === 'active') {
      known.current = { phase, steps: await api.steps(job, signal) };
    }
    return known.current.steps;
  }
  return usePoll(job?.createdAt ?? '', load, INTERVAL_MS);
}

function lookOf({ state, error, timedOut }: Step, job: Job): [string, Tone] {
  if (timedOut) return ['Timed out', 'grey'];
  if (state === 'completed') return ['Completed', 'green'];
  if (state === 'failed' && error && error.code !== 'cancelled') return ['Failed', 'red'];
  // The step was interrupted when its run ended, or it lost a race.
  if (state === 'failed' || state === 'cancelled' || isFinished(job)) return ['Stopped', 'grey'];
  return state === 'running' ? ['Running', 'blue'] : ['Waiting', 'amber'];
}

/** Lists steps in the order in which they began. Each has a bar on a time axis that spans the steps shown. */
export function Steps({ job, poll }: { job: Job; poll: Polled<Step[]> }) {
  const { connected } = useSession();
  const [count, setCount] = useState(AT_A_TIME);
  const all = poll.value ?? [];
  if (all.length === 0 && !(poll.error && connected)) return null;

  const hidden = Math.max(0, all.length - count);
  const jobEnd = Date.parse(endOf(job) ?? '') || Date.now();
  const spans = all.slice(hidden).map((step) => {
    const from = Date.parse(step.startedAt);
    return { step, from, to: Math.max(from, step.endedAt ? Date.parse(step.endedAt) : jobEnd) };
  });
  const start = Math.min(...spans.map(({ from }) => from));
  const length = Math.max(1, ...spans.map(({ to }) => to - start));
  const aside = <span class="muted">{plural(all.length, 'step')}</span>;

  return (
    <Panel title="Steps" aside={aside}>
      <Loaded poll={poll}>
        {() => (
          <>
            {hidden > 0 && (
              <ShowMore onClick={() => setCount(count + AT_A_TIME)}>
                Show {formatCount(Math.min(hidden, AT_A_TIME))} earlier
              </ShowMore>
            )}
            <ol class="steps" start={hidden + 1}>
              {spans.map(({ step, from, to }, index) => (
                <li key={hidden + index}>
                  <StepRow
                    step={step}
                    look={lookOf(step, job)}
                    ms={to - from}
                    bar={{ '--from': (from - start) / length, '--length': (to - from) / length }}
                  />
                </li>
              ))}
            </ol>
          </>
        )}
      </Loaded>
    </Panel>
  );
}

interface RowProps {
  step: Step;
  look: [string, Tone];
  ms: number;
  /** The bar's position on the time axis, as fractions of the axis. */
  bar: Record<string, number>;
}

function StepRow({ step, look: [label, tone], ms, bar }: RowProps) {
  const { kind, scope, key, attempts, error, rawResult, startedAt, endedAt } = step;
  const name = [...scope, key === null ? step.name : `${step.name} [${key}]`].join(' / ');
  const note = [KINDS[kind], attempts > 1 && `${formatCount(attempts)} tries`].filter(Boolean).join(', ');
  const summary = (
    <>
      <span class="step-name">
        <span class="clipped name" title={name}>
          {name}
        </span>
        {note && <span class="muted">{note}</span>}
      </span>
      <span class="dot step-state" data-tone={tone}>
        {label}
      </span>
      <span class="track" data-tone={tone} data-kind={kind}>
        <span style={bar} />
      </span>
      <span class="muted timing">{formatDuration(ms)}</span>
    </>
  );
  const body = () => (
    <div class="run">
      <div class="run-head">
        <span>Began {formatDateTime(startedAt)}</span>
        {endedAt && <span>Ended {formatDateTime(endedAt)}</span>}
      </div>
      {error && (
        <div class="trace">
          <Code>{`${error.name}: ${error.message}`}</Code>
        </div>
      )}
      {rawResult !== 'null' && <Json name="result" json={rawResult} />}
    </div>
  );
  return <Fold class="step" summary={summary} unfold={tone === 'red'} body={body} />;
}
