import {
  type BackoffStrategy,
  type BulkJobOptions,
  type ConnectionOptions,
  type DefaultJobOptions,
  DelayedError,
  type FlowJob,
  FlowProducer,
  Job,
  type JobNode,
  type JobProgress,
  type JobSchedulerJson,
  type JobState,
  type JobsOptions,
  type JobType,
  MetricsTime,
  type Processor,
  Queue,
  QueueEvents,
  type QueueEventsListener,
  QueueEventsProducer,
  type QueueOptions,
  type RedisOptions,
  type SandboxedJob,
  UnrecoverableError,
  WaitingChildrenError,
  Worker,
  type WorkerListener,
  type WorkerOptions,
} from 'bullmq';

interface Mail {
  to: string;
}
type MailJob = Job<Mail, number, 'welcome' | 'digest'>;

const redis: RedisOptions = { host: 'localhost', port: 6379, maxRetriesPerRequest: null, tls: {} };
export const retrying: ConnectionOptions = { host: 'localhost', retryStrategy: (times) => times * 50 };
const connection: ConnectionOptions = redis;
const defaultJobOptions: DefaultJobOptions = {
  attempts: 3,
  backoff: { type: 'exponential', delay: 1000, jitter: 0.5 },
  removeOnComplete: 100,
  removeOnFail: { age: 3600, count: 10 },
};
const queueOptions: QueueOptions = { connection, defaultJobOptions, prefix: '{app}' };
const queue = new Queue<Mail, number, 'welcome' | 'digest'>('mail', queueOptions);
const byJobType = new Queue<MailJob>('mail', { connection: { url: 'redis://localhost' } });

export async function produce(options: JobsOptions, bulk: BulkJobOptions): Promise<JobState | 'unknown'> {
  const job: MailJob = await queue.add(
    'welcome',
    { to: 'ada' },
    { ...options, deduplication: { id: 'a', ttl: 5 } },
  );
  // @ts-expect-error The name is not one of the queue's.
  await queue.add('other', { to: 'ada' });
  // @ts-expect-error The data lacks a field.
  await byJobType.add('digest', {});
  await queue.addBulk([{ name: 'digest', data: { to: 'bo' }, opts: bulk }]);
  await queue.upsertJobScheduler('digest', { pattern: '0 9 * * *', tz: 'UTC' }, { data: { to: 'all' } });
  const schedulers: JobSchedulerJson<Mail>[] = await queue.getJobSchedulers();
  const types: JobType[] = ['waiting', 'delayed'];
  const listed: MailJob[] = await queue.getJobs(types, 0, schedulers.length);
  const counts: { [type: string]: number } = await queue.getJobCounts(...types);
  const removed: string[] = await queue.clean(0, counts.waiting + listed.length, 'failed');
  const found: MailJob | undefined = await queue.getJob(removed[0]);
  const result: number | undefined = await found?.waitUntilFinished(new QueueEvents('mail', { connection }));
  await (await Job.fromId<Mail>(queue, String(result)))?.retry('failed');
  return job.getState();
}

const processor: Processor<Mail, number> = async (job, token, signal) => {
  if (signal?.aborted) throw new UnrecoverableError('stopped');
  if (await job.moveToWaitingChildren(token as string)) throw new WaitingChildrenError();
  if (job.attemptsMade > 1)
    await job.moveToDelayed(Date.now(), token).then(() => Promise.reject(new DelayedError()));
  if (job.delay > 0) throw Worker.RateLimitError();
  await job.updateProgress({ step: 1 });
  return Object.values(await job.getChildrenValues<number>())[0] + job.data.to.length;
};
const backoffStrategy: BackoffStrategy = (made, _type, error) => (error ? made * 10 : -1);
const workerOptions: WorkerOptions = {
  connection,
  concurrency: 5,
  limiter: { max: 1, duration: 1000 },
  metrics: { maxDataPoints: MetricsTime.ONE_WEEK },
  settings: { backoffStrategy },
  useWorkerThreads: true,
};

class MailWorker extends Worker<Mail, number> {
  override async close(force?: boolean): Promise<void> {
    await super.close(force);
  }
}

const onFailed: WorkerListener<Mail, number>['failed'] = (job, error) => [job?.data.to, error.message];
new MailWorker('mail', processor, workerOptions)
  .on('completed', (job, result) => job.data.to.repeat(result))
  .on('progress', (_job, progress: JobProgress) => progress)
  .on('failed', onFailed)
  // @ts-expect-error There is no such event.
  .on('finished', () => {});

export const sandboxed = async (job: SandboxedJob<Mail>) => job.log(job.data.to);

interface OwnEvents extends QueueEventsListener {
  shipped: (fields: { order: string }, id: string) => void;
}
const events = new QueueEvents('mail', { connection, lastEventId: '0-0' });
events.on('failed', ({ jobId, failedReason }, id) => jobId + failedReason + id);
events.on<OwnEvents>('shipped', ({ order }: { order: string }) => order);
void new QueueEventsProducer('mail', { connection }).publishEvent({ eventName: 'shipped', order: '7' });

const flow: FlowJob = {
  name: 'root',
  queueName: 'mail',
  children: [{ name: 'leaf', queueName: 'mail', data: {}, opts: { failParentOnFailure: true } }],
};
export const tree: Promise<JobNode> = new FlowProducer({ connection }).add(flow);
