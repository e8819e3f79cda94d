// Connects a worker's runs to their step state in Rust, and keeps the suspended runs that may be resumed.

import { pump } from '../../bridge/pump.js';
import { type Row, SEQ, TOKEN } from '../../model/job-row.js';
import type { Run } from '../handler-run.js';
import type { RuntimeJob } from '../job-context.js';
import type { Answer } from './protocol.js';

export interface LinkedRun<J extends RuntimeJob, Process> {
  run: Run;
  job: J;
  /** The child process that the handler runs in, or `undefined` if it runs in this process. */
  child: Process | undefined;
  seq: number;
  token: number;
  listener: (answers: Answer[]) => void;
}

export interface LocalLink {
  send(requests: string): Answer[];
  wake(): void;
}

const leaseOf = ({ seq, token }: { seq: number; token: number }): string => `${seq} ${token}`;

/** `Process` identifies the child process that a handler runs in. This class only compares such values. */
export class RunLinks<J extends RuntimeJob, Process> {
  readonly #worker: number;
  readonly #onSuspended: (run: Run) => void;
  readonly #byLease = new Map<string, LinkedRun<J, Process>>();
  /** The runs that currently hold their lease. */
  readonly #byRun = new Map<Run, LinkedRun<J, Process>>();
  /** The suspended runs, by their job's seq. */
  readonly #suspended = new Map<number, LinkedRun<J, Process>>();

  constructor(worker: number, onSuspended: (run: Run) => void) {
    this.#worker = worker;
    this.#onSuspended = onSuspended;
  }

  get hasSuspended(): boolean {
    return this.#suspended.size > 0;
  }

  /** `listener` gets the answers that had to wait for a commit. */
  connect(run: Run, job: J, listener: LinkedRun<J, Process>['listener'], child?: Process): LocalLink {
    const [worker, seq, token] = [this.#worker, job.row[SEQ], job.row[TOKEN]];
    const linked = { run, job, child, seq, token, listener };
    this.#byLease.set(leaseOf(linked), linked);
    this.#byRun.set(run, linked);
    return {
      send: (requests) => this.#note(linked, JSON.parse(pump.bridge.request(worker, seq, token, requests))),
      wake: () => pump.bridge.wake(worker, seq, token),
    };
  }

  answer(seq: number, token: number, answers: Answer[]): void {
    const linked = this.#byLease.get(leaseOf({ seq, token }));
    linked?.listener(this.#note(linked, answers));
  }

  /**
   * Returns the suspended run of a job that has just been claimed, if that run may continue. Otherwise the run is
   * dropped, and the job will be replayed.
   */
  resume(
    row: Row,
    mayResume: (suspended: LinkedRun<J, Process>) => boolean,
  ): LinkedRun<J, Process> | undefined {
    const suspended = this.#suspended.get(row[SEQ]);
    if (suspended === undefined) return undefined;
    this.#drop(suspended);
    if (mayResume(suspended) && pump.bridge.resume(this.#worker, row[SEQ], row[TOKEN], suspended.token))
      return suspended;
    suspended.listener([{ forgotten: null }]);
    return undefined;
  }

  /**
   * Wakes the jobs that were suspended in a child that has exited. Any async work that they had running outside a step
   * died with the child, so they must be replayed.
   */
  wakeRunsOf(child: Process): void {
    for (const suspended of this.#suspended.values()) {
      if (suspended.child !== child) continue;
      this.#drop(suspended);
      pump.bridge.wake(this.#worker, suspended.seq, suspended.token);
    }
  }

  /** Forgets a run that has ended. */
  disconnect(run: Run): void {
    const linked = this.#byRun.size > 0 && this.#byRun.get(run);
    if (linked) this.#drop(linked);
  }

  #note(linked: LinkedRun<J, Process>, answers: Answer[]): Answer[] {
    for (const answer of answers) {
      // An aborted handler may never end, so the run is dropped when its lease ends. Otherwise it would leak.
      if ('gone' in answer || 'forgotten' in answer) this.#drop(linked);
      else if ('suspended' in answer) {
        this.#byRun.delete(linked.run);
        this.#suspended.set(linked.seq, linked);
        this.#onSuspended(linked.run);
      }
    }
    return answers;
  }

  #drop(linked: LinkedRun<J, Process>): void {
    this.#byLease.delete(leaseOf(linked));
    if (this.#byRun.get(linked.run) === linked) this.#byRun.delete(linked.run);
    if (this.#suspended.get(linked.seq) === linked) this.#suspended.delete(linked.seq);
  }
}
