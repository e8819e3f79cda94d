import { useEffect, useState } from 'preact/hooks';
import type { Job, JobRef } from '../api/types';
import { formatDateTime, formatRelative, shortId } from '../lib/format';
import { links } from '../lib/routes';

/** A time relative to now, which keeps itself current, with the exact one as its tooltip. */
export function Time({ iso }: { iso: string | null }) {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick((tick) => tick + 1), 1000);
    return () => clearInterval(timer);
  }, []);
  if (!iso) return <span class="faint">–</span>;
  return (
    <time dateTime={iso} title={formatDateTime(iso)}>
      {formatRelative(iso)}
    </time>
  );
}

export function Progress({ job }: { job: Job }) {
  return (
    <span class="progress">
      <progress max={100} value={job.progress} aria-label={`Progress of ${job.name}`} />
      <span class="percent">{Math.floor(job.progress)}%</span>
    </span>
  );
}

export function JobId({ job }: { job: JobRef }) {
  return (
    <a class="mono muted" href={links.job(job)} title={job.id}>
      {shortId(job.id)}
    </a>
  );
}
