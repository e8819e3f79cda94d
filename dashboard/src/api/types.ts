// The parts of the Admin API's JSON that the dashboard reads. Times are ISO text.

export const STATES = ['active', 'waiting', 'waiting-children', 'delayed', 'completed', 'failed'] as const;
export type State = (typeof STATES)[number];

export const EVENT_TYPES = [
  'enqueued',
  'scheduled',
  'leased',
  'completed',
  'retried',
  'archived',
  'canceled',
  'released',
] as const;
export type EventType = (typeof EVENT_TYPES)[number];

export interface Info {
  version: string;
  store: 'memory' | 'sqlite' | 'postgres';
  readOnly: boolean;
  events: boolean;
}

/** Growing counters of the jobs that ended since the server started. */
export interface Totals {
  completed: number;
  failed: number;
}

export interface Queue {
  name: string;
  paused: boolean;
  pausedNames: string[];
  counts: Record<State, number>;
  totals: Totals;
}

export interface JobRef {
  queueName: string;
  id: string;
}

export interface Attempt {
  attempt: number;
  startedAt: string;
  endedAt: string | null;
  status: 'completed' | 'failed' | 'cancelled' | 'stalled' | 'released' | 'postponed' | null;
  error: string | null;
  stacktrace: string | null;
}

export interface Job extends JobRef {
  name: string;
  state: State;
  data: unknown;
  opts: { attempts?: number; priority?: number };
  returnvalue: unknown;
  progress: number;
  progressMessage: string | null;
  attemptsMade: number;
  attemptLogs: Attempt[];
  logs: string[];
  failedReason: string | null;
  failedCode: string | null;
  scheduleKey: string | null;
  deduplicationKey: string | null;
  groupId: string | null;
  lockedBy: string | null;
  parentId: string | null;
  parentQueueName: string | null;
  childrenIds: string[];
  pendingChildrenCount: number;
  createdAt: string;
  processedAt: string | null;
  completedAt: string | null;
  failedAt: string | null;
  cancelledAt: string | null;
  delayUntil: string | null;
}

export interface Schedule {
  key: string;
  name: string;
  cron: string | null;
  every: number | null;
  tz: string;
  runs: number;
  nextRunAt: string | null;
}

export interface LifecycleEvent {
  id: string;
  queue: string;
  type: string;
  state: State;
  event_type: EventType;
  occurred_at: string;
  attempt: number;
  last_error: string;
}

export interface EventFilter {
  queues: string[];
  types: EventType[];
}
