// Counts and samples the jobs that a filter matches.

import type { Api } from '../../../api/client';
import type { Job, JobFilter } from '../../../api/types';

const SURVEY_PAGE = 1000;
const MAX_SURVEYED = 3000;
const MAX_SURVEY_STEPS = 20;

/** Counts matching jobs one server step at a time, while `goOn` returns true. `exact` is false if it stopped early. */
export async function countJobs(
  api: Api,
  queue: string,
  filter: JobFilter,
  goOn: (count: number, steps: number) => boolean = () => true,
  signal?: AbortSignal,
) {
  let [count, cursor]: [number, string | undefined] = [0, undefined];
  for (let steps = 1; ; steps++) {
    const part = await api.count(queue, filter, cursor, signal);
    count += part.count;
    if (part.nextCursor === null || !goOn(count, steps)) return { count, exact: part.nextCursor === null };
    cursor = part.nextCursor;
  }
}

export interface Survey {
  jobs: Job[];
  /** Whether these are all the jobs that match. */
  isWhole: boolean;
}

/** Reads the first few thousand matching jobs, so that a question can say what a change would do to them. */
export async function survey(api: Api, queue: string, filter: JobFilter): Promise<Survey> {
  const jobs: Job[] = [];
  let cursor: string | undefined;
  for (let steps = 0; steps < MAX_SURVEY_STEPS && jobs.length < MAX_SURVEYED; steps++) {
    const page = await api.search(queue, filter, { limit: SURVEY_PAGE, cursor });
    jobs.push(...page.jobs);
    if (page.nextCursor === null) return { jobs, isWhole: true };
    cursor = page.nextCursor;
  }
  return { jobs, isWhole: false };
}
