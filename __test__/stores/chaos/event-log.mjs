// Reading the queues' event logs: by a process that is killed and resumes, and once more when the run is over.
import { Queue } from '@conveyor/core';
import { readJournals } from './journal.mjs';
import { LOGGED, PATIENCE_MS } from './plan.mjs';

/** A log has no end, so a job of this name marks where its readers stop. */
const END = 'end of the log';

async function readToEnd(queue, options, take) {
  for await (const event of queue.readEvents(options)) {
    take(event);
    if (event.type === END) return;
  }
}

/** The events that readers have journalled in `folder` for this queue, in the order in which they got them. */
export async function journalledEvents(folder, queueName) {
  const records = (await readJournals(folder)).filter(({ event }) => event.queue === queueName);
  return records.sort((a, b) => a.at - b.at).map(({ event }) => event);
}

/** Goes on from the last event that this process or an earlier one has journalled. */
export async function resumeReading(queue, folder, record) {
  const last = (await journalledEvents(folder, queue.name)).at(-1);
  if (last?.type === END) return;
  await readToEnd(queue, { after: last?.cursor ?? 'oldest' }, (event) => record('event', { event }));
}

/** Marks the end of each log, and gives its events by queue, from one reading that no fault disturbs. */
export async function closeLogs(open) {
  const store = await open();
  const logs = {};
  for (const name of LOGGED) {
    const queue = new Queue(name, { store });
    await queue.add(END, null, { delay: '1d' });
    logs[name] = [];
    const signal = AbortSignal.timeout(PATIENCE_MS);
    await readToEnd(queue, { after: 'oldest', signal }, (event) => logs[name].push(event));
  }
  await store.disconnect();
  return logs;
}

export const isEndMark = ({ type }) => type === END;
