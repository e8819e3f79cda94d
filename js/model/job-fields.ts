import type { AttemptLog, FailedCode, JobData, JobState } from './job-data.js';
import type { JobOptions } from './job-options.js';
import {
  DATA,
  EXTRAS,
  ID,
  type Journal,
  NAME,
  OPTS,
  QUEUE,
  type Row,
  reviveAttempts,
  STATE,
  toJobData,
} from './job-row.js';

/** @internal The JSON that JavaScript already has for a job, and that Rust therefore leaves out of the row. */
export interface KnownJson {
  data?: string;
  opts?: string;
}

interface UncommonFields {
  readJournal?: () => string;
  /** The job's data as parsed by the `input` schema of `defineQueue`. The array tells `undefined` from not parsed. */
  parsed?: [data: unknown];
}

/** A job's fields, as of when it was read or last changed through this object. */
export class JobFields<T = unknown, R = unknown> implements JobData<T, R> {
  declare readonly id: string;
  declare readonly name: string;
  declare readonly queueName: string;
  #row: Row;
  #knownJson: KnownJson | undefined;
  // Most handlers read only the data, so the Dates and lists are made on demand.
  #cachedSnapshot: JobData<T, R> | undefined;
  /**
   * Fields that few jobs need. They share one property, because every property adds to the cost of creating a job
   * object.
   */
  #uncommon: UncommonFields | undefined;

  /** @internal */
  constructor(row: Row, knownJson?: KnownJson) {
    this.id = row[ID];
    this.name = row[NAME];
    this.queueName = row[QUEUE];
    this.#row = row;
    this.#knownJson = knownJson;
  }

  get data(): T {
    const parsed = this.#uncommon?.parsed;
    return parsed === undefined ? this.storedData : (parsed[0] as T);
  }
  /** @internal */
  get storedData(): T {
    return (this.#knownJson?.data === undefined ? this.#row : this.#completeRow)[DATA] as T;
  }
  get state(): JobState {
    return this.#row[STATE];
  }
  /** Failed attempts so far. */
  get attemptsMade(): number {
    return this.#snapshot.attemptsMade;
  }
  get progress(): number {
    return this.#snapshot.progress;
  }
  get progressMessage(): string | null {
    return this.#snapshot.progressMessage;
  }
  get progressDetails(): unknown {
    return this.#snapshot.progressDetails;
  }
  get returnvalue(): R | null {
    return this.#snapshot.returnvalue;
  }
  get failedReason(): string | null {
    return this.#snapshot.failedReason;
  }
  get failedCode(): FailedCode | null {
    return this.#snapshot.failedCode;
  }
  get scheduleKey(): string | null {
    return this.#snapshot.scheduleKey;
  }
  /** One stack trace for each failed attempt. */
  get stacktrace(): string[] {
    return this.#withJournal.stacktrace;
  }
  get logs(): string[] {
    return this.#withJournal.logs;
  }
  get attemptLogs(): AttemptLog[] {
    return this.#withJournal.attemptLogs;
  }
  get deduplicationKey(): string | null {
    return this.#snapshot.deduplicationKey;
  }
  get groupId(): string | null {
    return this.#snapshot.groupId;
  }
  get discarded(): boolean {
    return this.#snapshot.discarded;
  }
  get parentId(): string | null {
    return this.#snapshot.parentId;
  }
  get parentQueueName(): string | null {
    return this.#snapshot.parentQueueName;
  }
  get childrenIds(): string[] {
    return this.#snapshot.childrenIds;
  }
  get pendingChildrenCount(): number {
    return this.#snapshot.pendingChildrenCount;
  }
  /** The names of the messages that the suspended job is waiting for. */
  get waitingFor(): string[] {
    return this.#snapshot.waitingFor;
  }
  /** How many messages have been sent to the job and not yet taken by a `waitFor`. */
  get unreadMessages(): number {
    return this.#snapshot.unreadMessages;
  }
  get lockedBy(): string | null {
    return this.#snapshot.lockedBy;
  }
  get createdAt(): Date {
    return this.#snapshot.createdAt;
  }
  get processedAt(): Date | null {
    return this.#snapshot.processedAt;
  }
  get completedAt(): Date | null {
    return this.#snapshot.completedAt;
  }
  get failedAt(): Date | null {
    return this.#snapshot.failedAt;
  }
  get cancelledAt(): Date | null {
    return this.#snapshot.cancelledAt;
  }
  get delayUntil(): Date | null {
    return this.#snapshot.delayUntil;
  }
  get lockUntil(): Date | null {
    return this.#snapshot.lockUntil;
  }
  get scheduledFor(): Date | null {
    return this.#snapshot.scheduledFor;
  }
  /** The options that the job was added with, merged over the queue's defaults. */
  get opts(): JobOptions {
    return this.#snapshot.opts;
  }
  /** The option `meta`, or an empty map. */
  get meta(): Record<string, string> {
    return this.#snapshot.meta;
  }

  toJSON(): JobData<T, R> {
    return { ...this.#withJournal, logs: [...this.#snapshot.logs] };
  }

  /** @internal */
  [Symbol.for('nodejs.util.inspect.custom')](): JobData<T, R> {
    return this.toJSON();
  }

  /** @internal Makes `data` return a schema's parsed output. With no argument, `data` returns the stored data again. */
  presentData(...parsed: [data: unknown] | []): void {
    this.#uncommon = { ...this.#uncommon, parsed: parsed.length === 0 ? undefined : parsed };
  }

  /** @internal Sets how to fetch the logs and attempts on demand, for a row that was sent without them. */
  readJournalWith(readJournal: () => string): void {
    this.#uncommon = { ...this.#uncommon, readJournal };
  }

  /** @internal The row with its data, options and history filled in, for sending to a child process. */
  get wholeRow(): Row {
    if (this.#uncommon?.readJournal === undefined) return this.#completeRow;
    const row: Row = [...this.#completeRow];
    row[EXTRAS] = { ...row[EXTRAS], ...JSON.parse(this.#uncommon.readJournal()) };
    return row;
  }

  /**
   * @internal Updates the row when a suspended run resumes under a new lease. The handler keeps the data object that it
   * already has.
   */
  resumeWith(row: Row): void {
    row[DATA] = this.storedData;
    this.replace(row);
  }

  /** @internal */
  get row(): Row {
    return this.#row;
  }

  /** @internal */
  protected replace(row: Row): void {
    this.#row = row;
    this.#knownJson = undefined;
    this.#cachedSnapshot = undefined;
    if (this.#uncommon) this.#uncommon.readJournal = undefined;
  }

  /** @internal */
  protected amend(change: (job: JobData<T, R>) => void): void {
    change(this.#snapshot);
  }

  get #completeRow(): Row {
    if (this.#knownJson !== undefined) {
      if (this.#knownJson.opts !== undefined) this.#row[OPTS] ??= JSON.parse(this.#knownJson.opts);
      if (this.#knownJson.data !== undefined) this.#row[DATA] = JSON.parse(this.#knownJson.data);
      this.#knownJson = undefined;
    }
    return this.#row;
  }

  get #withJournal(): JobData<T, R> {
    const snapshot = this.#snapshot;
    if (this.#uncommon?.readJournal === undefined) return snapshot;
    const { logs, stacktrace, attemptLogs }: Journal = JSON.parse(this.#uncommon.readJournal());
    this.#uncommon.readJournal = undefined;
    return Object.assign(snapshot, {
      // The handler may have logged lines of its own by now.
      logs: logs.concat(snapshot.logs),
      stacktrace,
      attemptLogs: reviveAttempts(attemptLogs),
    });
  }

  get #snapshot(): JobData<T, R> {
    this.#cachedSnapshot ??= toJobData(this.#completeRow);
    return this.#cachedSnapshot;
  }
}
