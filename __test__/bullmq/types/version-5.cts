import type { Queue, RepeatableJob, RepeatOptions } from 'bullmq';

export async function repeatable(queue: Queue, repeat: RepeatOptions): Promise<boolean> {
  await queue.add('sync', {}, { repeat, jobId: 'one', debounce: { id: 'a' } });
  const [first]: RepeatableJob[] = await queue.getRepeatableJobs();
  return (await queue.removeRepeatableByKey(first.key)) || queue.removeRepeatable('sync', repeat, 'one');
}
