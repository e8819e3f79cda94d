import { useState } from 'preact/hooks';
import type { Job, Step } from '../../../api/types';
import { formatCount, plural } from '../../../lib/format';
import type { Polled } from '../../../lib/poll';
import { useSession } from '../../../shell/session';
import { Badge } from '../../../ui/badge';
import { Loaded } from '../../../ui/notices';
import { Panel } from '../../../ui/page';
import { Fold, ShowMore } from '../fold';
import { endOf } from '../phase';
import { RetryFromStep } from '../retry';
import { lookOf } from './look';
import { undosOf } from './record';
import { StepRow, type Timing } from './row';
import { isScope, nest, type Scope } from './tree';

/** A job may have 100,000 steps, so they are shown this many at a time. */
const AT_A_TIME = 50;
/** Deeper scopes are indented no further, or a phone would have no room for their names. */
const MAX_INDENT = 6;

/** Gives the place of each step's bar on a time axis that spans these steps. */
function axisOf(steps: Step[], job: Job): (step: Step) => Timing {
  const jobEnd = Date.parse(endOf(job) ?? '') || Date.now();
  const startOf = (step: Step) => Date.parse(step.startedAt);
  // No end is recorded for a step that lost a race, so the race's end stands in for it.
  const raceOf = (step: Step) =>
    steps.find(({ kind, index, name }) => kind === 'race' && index > step.index && step.scope.includes(name));
  const lengthOf = (step: Step) => {
    const endedAt =
      step.endedAt ?? (step.state === 'cancelled' ? (raceOf(step)?.endedAt ?? step.startedAt) : null);
    return Math.max(0, (endedAt ? Date.parse(endedAt) : jobEnd) - startOf(step));
  };
  const start = Math.min(...steps.map(startOf));
  const span = Math.max(1, ...steps.map((step) => startOf(step) + lengthOf(step) - start));
  return (step) => ({
    ms: lengthOf(step),
    bar: { '--from': (startOf(step) - start) / span, '--length': lengthOf(step) / span },
  });
}

/** Lists steps in the order in which they began, under their scopes, and then the undos. */
export function Steps({ job, poll, gone }: { job: Job; poll: Polled<Step[]>; gone: boolean }) {
  const { connected } = useSession();
  const [count, setCount] = useState(AT_A_TIME);
  const all = poll.value ?? [];
  if (all.length === 0 && !(poll.error && connected)) return null;

  const undos = undosOf(all);
  const steps = all.filter(({ kind }) => kind !== 'undo');
  const [shownSteps, shownUndos] = [steps.slice(-count), [...undos.values()].slice(-count)];
  const hidden = Math.max(steps.length, undos.size) - count;
  const timingOf = axisOf([...shownSteps, ...shownUndos], job);
  const canRetry = job.state === 'failed' && !gone;

  const row = (step: Step) => (
    <li key={step.index}>
      <StepRow
        step={step}
        look={lookOf(step, job, gone, undos.get(step.index))}
        retry={canRetry && step.kind !== 'undo' && <RetryFromStep job={job} steps={all} step={step} />}
        {...timingOf(step)}
      />
    </li>
  );
  const list = (items: (Scope | Step)[], depth: number) => (
    <ol class="steps" style={{ '--depth': Math.min(depth, MAX_INDENT) }}>
      {items.map((item) =>
        isScope(item) ? (
          <li key={item.id}>
            <Fold
              class="scope"
              summary={<ScopeHead scope={item} />}
              unfold
              body={() => list(item.items, depth + 1)}
            />
          </li>
        ) : (
          row(item)
        ),
      )}
    </ol>
  );
  const aside = <span class="muted">{gone ? 'As last seen' : plural(steps.length, 'step')}</span>;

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
            {list(nest(shownSteps), 0)}
            {shownUndos.length > 0 && (
              <section aria-label="Undos">
                <h3 class="steps-title">Undos, in the order in which they ran</h3>
                {list(shownUndos, 0)}
              </section>
            )}
          </>
        )}
      </Loaded>
    </Panel>
  );
}

function ScopeHead({ scope: { label, race, fared, steps } }: { scope: Scope }) {
  const winner: unknown = race && JSON.parse(race.rawResult);
  const note = race ? `race${winner === null ? '' : `, won by ${winner}`}` : plural(steps.length, 'step');
  return (
    <span class="step-name">
      <span class="clipped name" title={label}>
        {label}
      </span>
      {fared ? (
        <Badge tone={fared === 'won' ? 'green' : 'grey'}>{fared === 'won' ? 'Won' : 'Lost'}</Badge>
      ) : (
        <span class="clipped muted">{note}</span>
      )}
    </span>
  );
}
