import { useState } from 'preact/hooks';
import type { Attempt } from '../../api/types';
import { formatSpan, plural } from '../../lib/format';
import { Badge, type Tone } from '../../ui/badge';
import { Icon } from '../../ui/icon';
import { Panel } from '../../ui/page';
import { Clipped } from '../../ui/table';
import { Time } from '../../ui/values';

const SHOWN_AT_FIRST = 10;

const TONES: Record<NonNullable<Attempt['status']> | 'running', Tone> = {
  running: 'blue',
  completed: 'green',
  failed: 'red',
  cancelled: 'grey',
  stalled: 'amber',
  released: 'grey',
  postponed: 'amber',
};

/** Newest first, with the latest stack trace open. */
export function Attempts({ attempts }: { attempts: Attempt[] }) {
  const [showAll, setShowAll] = useState(false);
  const shown = attempts.toReversed().slice(0, showAll ? undefined : SHOWN_AT_FIRST);
  const latestTrace = shown.find((attempt) => attempt.stacktrace);
  return (
    <Panel title="Attempts">
      {attempts.length === 0 && <p class="panel-body muted">This job has not started.</p>}
      {shown.map((attempt) => (
        <AttemptRow
          key={`${attempt.attempt} ${attempt.startedAt}`}
          {...attempt}
          open={attempt === latestTrace}
        />
      ))}
      {shown.length < attempts.length && (
        <div class="panel-foot">
          <button type="button" class="button small" onClick={() => setShowAll(true)}>
            Show {plural(attempts.length - shown.length, 'earlier attempt')}
          </button>
        </div>
      )}
    </Panel>
  );
}

function AttemptRow({
  attempt,
  status,
  error,
  stacktrace,
  startedAt,
  endedAt,
  open,
}: Attempt & { open: boolean }) {
  const summary = (
    <>
      <strong>#{attempt}</strong>
      <Badge tone={TONES[status ?? 'running']}>{status ?? 'running'}</Badge>
      <Clipped text={error} />
      <span class="muted timing">
        <span class="wide">
          <Time iso={startedAt} /> ·{' '}
        </span>
        {formatSpan(startedAt, endedAt)}
      </span>
    </>
  );
  const trace = stacktrace || error;
  if (!trace) return <div class="attempt plain">{summary}</div>;
  return (
    <details open={open}>
      <summary class="attempt">
        <Icon name="chevron" />
        {summary}
      </summary>
      <pre class="code">{trace}</pre>
    </details>
  );
}
