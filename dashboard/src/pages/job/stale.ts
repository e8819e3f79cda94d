import { type Api, ApiError } from '../../api/client';
import { type Job, statusOf } from '../../api/types';

const wordFor = (job: Job): string => statusOf(job).replace('waiting-children', 'waiting for other jobs');

/**
 * If a change is rejected because the job's state has changed since the page showed it, the error says what the state
 * is now.
 */
export async function explainIfStale<T>(api: Api, seen: Job, change: Promise<T>): Promise<T> {
  try {
    return await change;
  } catch (error) {
    if (ApiError.from(error).code !== 'invalid_job_state') throw error;
    const now = await api.job(seen).catch(() => seen);
    if (statusOf(now) === statusOf(seen)) throw error;
    const text = `The job was ${wordFor(seen)}, but is ${wordFor(now)} now. Nothing was changed.`;
    throw new ApiError('invalid_job_state', text);
  }
}
