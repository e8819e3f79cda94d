import { useRef } from 'preact/hooks';
import type { Job, Step } from '../../../api/types';
import { type Polled, usePoll } from '../../../lib/poll';
import { useSession } from '../../../shell/session';
import { hasStarted, phaseOf } from '../phase';

const INTERVAL_MS = 700;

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
