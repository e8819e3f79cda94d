// Jobs from `getNextJob`. BullMQ lets the caller choose the token, and end the job with it in any process. So the
// lease's own token is stored with the job, encrypted with the caller's.
import { createCipheriv, createDecipheriv, createHash, randomBytes } from 'node:crypto';
import type { Lease, Job as NativeJob } from '@conveyor/core';
import { hasCode, refusals } from '../errors.js';
import type { QueueLink } from '../store/queue-link.js';
import type { Hold } from './held-jobs.js';
import { durationOf } from './native-options.js';

const LEASE = 'bullmq.lease';
const CIPHER = 'aes-256-gcm';

function keyFrom(token: string): Buffer {
  return createHash('sha256').update(token).digest();
}

function seal(secret: string, token: string): string {
  const nonce = randomBytes(12);
  const cipher = createCipheriv(CIPHER, keyFrom(token), nonce);
  const sealed = Buffer.concat([cipher.update(secret), cipher.final()]);
  return [nonce, sealed, cipher.getAuthTag()].map((part) => part.toString('base64url')).join('.');
}

function unseal(text: string, token: string): string | undefined {
  const [nonce, sealed, tag] = text.split('.').map((part) => Buffer.from(part, 'base64url'));
  try {
    const decipher = createDecipheriv(CIPHER, keyFrom(token), nonce).setAuthTag(tag);
    return Buffer.concat([decipher.update(sealed), decipher.final()]).toString();
  } catch {
    return undefined;
  }
}

export class ManualLease implements Hold {
  readonly token: string;
  readonly native: NativeJob;
  isOver = false;
  /** Any process may have added a child since the claim. */
  mayHaveChildren = true;
  readonly #lease: Lease;
  readonly #link: QueueLink;

  private constructor(link: QueueLink, lease: Lease, token: string) {
    [this.#link, this.#lease, this.native, this.token] = [link, lease, lease.job, token];
  }

  static async begin(link: QueueLink, lease: Lease, token: string, changes: object): Promise<ManualLease> {
    await lease.job.updateOptions({
      ...changes,
      meta: { ...lease.job.meta, [LEASE]: seal(lease.token, token) },
    });
    const hold = new ManualLease(link, lease, token);
    link.held.add(hold);
    link.held.markEvictable(hold);
    return hold;
  }

  /** The lease on an active job, which another process may have taken. */
  static async find(link: QueueLink, job: NativeJob, token: string, call: string): Promise<ManualLease> {
    const secret = unseal(job.meta[LEASE] ?? '', token);
    if (secret === undefined) throw refusals.otherLock(job.id, call);
    const lease = await link.native.lease(secret).catch((error) => {
      throw hasCode(error, 'lock_lost') ? refusals.otherLock(job.id, call) : error;
    });
    return new ManualLease(link, lease, token);
  }

  complete(result: unknown): Promise<void> {
    return this.#end(this.#lease.complete(result));
  }

  fail(error: Error): Promise<void> {
    return this.#end(this.#lease.fail(error));
  }

  /** The job's own methods do not check the lease, so a renewal first makes sure that the lease outlasts the call. */
  leave(how: (native: NativeJob) => Promise<unknown>): Promise<void> {
    return this.#end(this.#lease.renew().then(() => how(this.native)));
  }

  async renew(duration: number): Promise<void> {
    await this.#lease.renew(durationOf(Math.max(duration, 1)));
  }

  async #end(ending: Promise<unknown>): Promise<void> {
    await ending;
    this.isOver = true;
    this.#link.held.delete(this);
  }
}
