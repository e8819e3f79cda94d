import { encodeOptions } from '../bridge/encode.js';

/** JSON would drop a `queues` that is `undefined`, and so turn a lookup that found nothing into access to all queues. */
export function checkQueuesAreGiven(grant: unknown): void {
  if (typeof grant === 'object' && grant !== null && 'queues' in grant && grant.queues === undefined)
    throw new TypeError('Invalid queues: it is undefined; for all queues, leave it out');
}

export function encodeGrant(grant: object): string {
  checkQueuesAreGiven(grant);
  return encodeOptions(grant);
}
