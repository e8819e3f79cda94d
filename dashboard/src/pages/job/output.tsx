import { useEffect, useState } from 'preact/hooks';
import { ApiError } from '../../api/client';
import type { Job } from '../../api/types';
import { formatCount } from '../../lib/format';
import { useSession } from '../../shell/session';
import { Panel } from '../../ui/page';
import { MAX_CHARACTERS, OutputReader, type TurnEnd } from './output-reader';
import { Feed } from './payloads';
import { hasStarted, isFinished, phaseOf } from './phase';

const REST_MS = { more: 100, quiet: 300, nothing: 1000 };
/** A waiting job writes no output, but it is still polled slowly, in case a slow store had not delivered everything. */
const WAITING_REST_MS = 5000;
const RETRY_MS = 2000;
/** Output can only be read from its beginning, so after this many bytes the user is asked before more is downloaded. */
const ALLOWANCE = 32_000_000;

function useOutput(job: Job, gone: boolean) {
  const { api } = useSession();
  const [reader] = useState(() => new OutputReader(job));
  const [written, setWritten] = useState(reader.written);
  const [allowance, setAllowance] = useState(ALLOWANCE);
  const [status, setStatus] = useState<TurnEnd | 'held' | ApiError>('nothing');

  useEffect(() => {
    // The output of a job that was removed as it ended stays readable for a short while.
    if ((gone && !isFinished(job)) || !hasStarted(job)) return;
    const stop = new AbortController();
    let timer = setTimeout(read);
    async function read() {
      if (reader.received > allowance) return setStatus('held');
      const end = document.hidden
        ? 'nothing'
        : await reader.turn(api, stop.signal, () => setWritten(reader.written)).catch(ApiError.from);
      if (stop.signal.aborted) return;
      setStatus(end);
      if (end !== 'outcome' && !(gone && end instanceof ApiError))
        timer = setTimeout(read, restAfter(end, job));
    }
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [api, phaseOf(job), gone, allowance]);

  return { ...written, status, readOn: () => setAllowance(reader.received + ALLOWANCE) };
}

function restAfter(end: keyof typeof REST_MS | ApiError, job: Job): number {
  if (end instanceof ApiError) return RETRY_MS;
  return end === 'nothing' && job.state !== 'active' && !isFinished(job) ? WAITING_REST_MS : REST_MS[end];
}

/** What the job has written with `job.write`. A job that writes nothing gets no panel. */
export function Output({ job, gone }: { job: Job; gone: boolean }) {
  const { connected } = useSession();
  const { text, isCut, wasReset, status, readOn } = useOutput(job, gone);
  const error = status instanceof ApiError && !gone ? status : null;
  // A lost connection is not shown here, because the page has one banner for outages.
  if (!text && !wasReset && !(error && connected)) return null;

  const isLive = job.state === 'active' && connected && !gone && !error && status !== 'held';
  const notes = [
    wasReset && 'Work started again, and what it had written was withdrawn.',
    isCut && status !== 'held' && `The last ${formatCount(MAX_CHARACTERS)} characters are shown.`,
    status === 'held' && 'The output is long, so reading has stopped here.',
  ].filter(Boolean);
  const live = (
    <span class="dot muted" data-tone="green">
      Following
    </span>
  );
  return (
    <Panel title="Output" aside={isLive && live}>
      {text && <Feed text={text} isCut={isCut} />}
      {error && <p class="panel-foot problem">The output could not be read to its end. {error.message}</p>}
      {notes.length > 0 && (
        <div class="panel-foot">
          <span>{notes.join(' ')}</span>
          {status === 'held' && (
            <button type="button" class="button small" onClick={readOn}>
              Read on
            </button>
          )}
        </div>
      )}
    </Panel>
  );
}
