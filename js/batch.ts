// Several jobs in one call: a bulk add, a flow, or anything in a caller's transaction.
import { checkText, encodePayload, wrongType } from './encode.js';
import { type Home, Job } from './job.js';
import { pump } from './pump.js';
import type { Transaction } from './types.js';
import type { AddedRow } from './wire.js';

interface Entry {
  queue: string;
  name: string;
  data: string;
  opts: string;
}

interface Statement {
  sql: string;
  param: string;
}

/** A call's jobs cross as one string, and V8 cannot make one much longer than these allow. */
const MOST_JOBS = 1_000_000;
const MOST_CHARS = 256 << 20;

export class Batch {
  /** For a flow, the index of each job's parent. */
  parents: (number | null)[] | undefined;
  readonly #entries: Entry[] = [];
  readonly #kinds: string[] = [];
  readonly #jobs: string[] = [];
  #chars = 0;

  push(queue: string, name: string, value: unknown, opts: string): void {
    const last = this.#entries.at(-1);
    if (last === undefined || last.queue !== queue || last.name !== name || last.opts !== opts) {
      const names = JSON.stringify([checkText('queue name', queue), checkText('job name', name)]);
      this.#kinds.push(`${names.slice(0, -1)},${opts}]`);
    }
    const data = encodePayload('data', value);
    this.#chars += data.length;
    this.checkRoomFor(this.#entries.length + 1);
    this.#entries.push({ queue, name, data, opts });
    this.#jobs.push(`[${this.#kinds.length - 1},${data}]`);
  }

  checkRoomFor(jobs: number): void {
    if (jobs > MOST_JOBS || this.#chars > MOST_CHARS) {
      throw new RangeError('Too many jobs: one call takes at most 1000000 jobs and 256 MiB of data');
    }
  }

  async add<T, R>(home: Home, tx?: Transaction): Promise<Job<T, R>[]> {
    const payload = `{"kinds":[${this.#kinds}],"jobs":[${this.#jobs}],"parents":${JSON.stringify(this.parents ?? null)}}`;
    const rows = await (tx === undefined ? home.connection.addAll(payload) : addIn(tx, home, payload));
    return this.#entries.map((entry, nth) => Job.added(home, rows[nth], entry.queue, entry.name, entry));
  }
}

/** One call has one transaction, wherever it is named. */
export function sameTransaction(
  known: Transaction | undefined,
  given: Transaction | undefined,
): Transaction | undefined {
  if (known !== undefined && given !== undefined && known !== given) {
    throw new TypeError('Invalid tx: all the jobs of one call must be in the same transaction');
  }
  return known === undefined ? given : known;
}

async function addIn(tx: Transaction, { connection }: Home, payload: string): Promise<AddedRow[]> {
  if (typeof tx !== 'function' && typeof tx?.query !== 'function') {
    throw wrongType('tx', 'a pg client, or a function (sql, params) that returns rows', tx);
  }
  const handle = pump.newHandle();
  const insert = await connection.call<Statement>('prepareInsert', { handle }, payload);
  const finish = (result?: string) =>
    connection.callNow<[AddedRow[], Statement]>('finishInsert', { handle }, result);
  const result = await execute(tx, insert).catch(async (error) => {
    await finish();
    throw error;
  });
  const [rows, signal] = await finish(result);
  await execute(tx, signal);
  return rows;
}

async function execute(tx: Transaction, { sql, param }: Statement): Promise<string> {
  const answer = await (typeof tx === 'function' ? tx(sql, [param]) : tx.query(sql, [param]));
  const rows = Array.isArray(answer) ? answer : (answer as { rows?: unknown[] } | undefined)?.rows;
  const result = (rows?.[0] as { result?: unknown } | undefined)?.result;
  if (typeof result !== 'string')
    throw new TypeError("Invalid tx: it must resolve with the query's rows, as objects");
  return result;
}
