import type { ComponentChildren } from 'preact';
import type { Step } from '../../../api/types';
import { formatCount, formatDateTime, formatDuration } from '../../../lib/format';
import { links } from '../../../lib/routes';
import { readable } from '../../../lib/terminal';
import { Fold } from '../fold';
import { Code, Json } from '../payloads';
import type { Look } from './look';
import { labelOf } from './tree';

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

export interface Timing {
  ms: number;
  /** The bar's position on the time axis, as fractions of the axis. */
  bar: Record<string, number>;
}

interface Props extends Timing {
  step: Step;
  look: Look;
  /** The button that retries the job from this step. */
  retry?: ComponentChildren;
}

export function StepRow({ step, look: [label, tone], ms, bar, retry }: Props) {
  const { kind, scope, attempts, error, child, rawResult, startedAt, endedAt } = step;
  // Undos are listed apart from the scopes of their steps.
  const name = [...(kind === 'undo' ? scope : []), labelOf(step)].join(' / ');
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
        {step.hasUndo && <span>Has an undo</span>}
        {child && (
          <p>
            <a href={links.job(child)}>Open the called job</a> in {child.queueName}
          </p>
        )}
        {retry}
      </div>
      {error && (
        <div class="trace">
          <Code>{readable(`${error.name}: ${error.message}`)}</Code>
        </div>
      )}
      {rawResult !== 'null' && <Json name="result" json={rawResult} />}
    </div>
  );
  return <Fold class="step" summary={summary} unfold={tone === 'red' && error !== null} body={body} />;
}
