// Turns an event of a queue's log into the events that BullMQ has for it.
import type { LoggedEvent } from '@conveyor/core';
import { inBullMqWords, progressOf } from '../jobs/job-fields.js';
import { IS_VERSION_5 } from '../version.js';

export type Translated = [name: string, fields: Record<string, unknown>];

export function translate(event: LoggedEvent): Translated[] {
  if (event.event_type === 'published') {
    const fields = (event.details ?? {}) as Record<string, unknown>;
    const older: Translated = ['debounced', { jobId: fields.jobId, debounceId: fields.deduplicationId }];
    return IS_VERSION_5 && event.type === 'deduplicated'
      ? [older, [event.type, fields]]
      : [[event.type, fields]];
  }
  const { id: jobId, details } = event;
  if (details?.progress !== undefined)
    return [['progress', { jobId, data: progressOf(details.progress, details.progress_details) }]];
  const prev = details?.previous_state ?? undefined;
  const events: Translated[] =
    details?.previous_state === null ? [['added', { jobId, name: event.type }]] : [];
  if (event.state === 'waiting') events.push(['waiting', prev ? { jobId, prev } : { jobId }]);
  if (event.state === 'waiting-children')
    events.push(['waiting-children', prev ? { jobId, prev } : { jobId }]);
  if (event.state === 'delayed')
    events.push(['delayed', { jobId, delay: Date.parse(details?.delay_until ?? event.occurred_at) }]);
  if (event.state === 'active') events.push(['active', { jobId, prev: 'waiting' }]);
  if (event.state === 'completed') events.push(['completed', { jobId, returnvalue: details?.result, prev }]);
  if (event.state === 'failed') {
    const failedReason = inBullMqWords(details?.error ?? event.last_error, event.reason);
    events.push(['failed', { jobId, failedReason, prev }]);
    if (details && details.attempts_made >= details.attempts)
      events.push(['retries-exhausted', { jobId, attemptsMade: String(details.attempts_made) }]);
  }
  if (details?.stalled) events.push(['stalled', { jobId }]);
  return events;
}
