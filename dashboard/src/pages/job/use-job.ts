import { useRef } from 'preact/hooks';
import { ApiError } from '../../api/client';
import { type Job, type JobRef, may, statusOf, type WholeJob } from '../../api/types';
import { type Polled, usePoll } from '../../lib/poll';
import { links } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { isFinished } from './phase';

function interval(job: Job): number {
  if (job.state === 'active') return 400;
  return isFinished(job) ? 4000 : 1000;
}

/** Follows a job. Once the job is `gone`, the value is how it ended if that can be learnt, or else how it was last seen. */
export function useJob(target: JobRef): Polled<WholeJob> & { gone: boolean } {
  const { api, info } = useSession();
  const last = useRef<{ job?: WholeJob; hasAsked?: true }>({});

  /** A job that was removed by hand before it had finished also reads as cancelled, so that outcome proves nothing. */
  function isOutcomeOf(seen: Job | undefined, ended: Job): boolean {
    const isKnown = statusOf(ended) !== 'cancelled' || ended.opts.removeOnFail === true;
    return isKnown && (!seen || seen.createdAt === ended.createdAt);
  }

  async function load(signal: AbortSignal) {
    try {
      const job = await api.job(target, signal);
      last.current = { job };
      return job;
    } catch (cause) {
      const { job: seen, hasAsked } = last.current;
      const isNews =
        ApiError.from(cause).code === 'job_not_found' && !hasAsked && !(seen && isFinished(seen));
      if (isNews && may(info, 'payloads')) {
        const ended = await api.outcome(target, signal);
        last.current = { job: ended && isOutcomeOf(seen, ended) ? ended : seen, hasAsked: true };
      }
      throw cause;
    }
  }

  const poll = usePoll(links.job(target), load, interval);
  // The job stays gone through an outage, until a job with its id is read again.
  const gone =
    poll.error?.code === 'job_not_found' || (poll.error !== undefined && last.current.hasAsked === true);
  return gone ? { value: last.current.job, gone } : { ...poll, gone };
}
