import assert from 'node:assert/strict';
import { badArgument, onEveryStore } from '../../support/harness.mjs';

/** The events after `cursor`, up to one that this function publishes. */
async function eventsAfter(queue, cursor) {
  await queue.publishEvent('end');
  const events = [];
  for await (const event of queue.readEvents({ after: cursor })) {
    if (event.type === 'end') return events;
    events.push(event);
  }
}

async function runOne(queue, result) {
  const cursor = await queue.getEventCursor();
  await queue.add('job', {});
  const [lease] = await queue.claim();
  await lease.job.updateProgress(30, undefined, { page: 2 });
  await lease.complete(result);
  return eventsAfter(queue, cursor);
}

onEveryStore("the event log's details", (it) => {
  it('have earlier states, progress and the result', async ({ queue }) => {
    await queue.configure({ eventLog: { count: 100, details: true } });
    const [added, , progress, completed] = await runOne(queue, { sum: 3 });
    assert.deepEqual(added.details, { previous_state: null, attempts_made: 0, attempts: 1 });
    assert.deepEqual([progress.details.progress, progress.details.progress_details], [30, { page: 2 }]);
    assert.deepEqual([completed.details.previous_state, completed.details.result], ['active', { sum: 3 }]);
  });

  it('leave out a result of more than 16 KiB', async ({ queue }) => {
    await queue.configure({ eventLog: { count: 100, details: true } });
    const completed = (await runOne(queue, 'x'.repeat(17_000))).at(-1);
    assert.deepEqual([completed.state, 'result' in completed.details], ['completed', false]);
  });

  it('are not stored unless they are asked for', async ({ queue }) => {
    await queue.configure({ eventLog: { count: 100 } });
    const events = await runOne(queue, 'secret');
    assert.deepEqual(
      events.map(({ state, details }) => [state, details]),
      ['waiting', 'active', 'completed'].map((state) => [state, undefined]),
    );
  });

  it("carry an application's own events, in order with the jobs'", async ({ queue }) => {
    await queue.publishEvent('unheard');
    await queue.configure({ eventLog: { count: 100 } });
    await queue.publishEvent('before', { text: 'a\u0000b' });
    await queue.add('job', {});
    const [own, added] = await eventsAfter(queue, 'oldest');
    assert.deepEqual(
      [own.event_type, own.type, own.state, own.details, added.type],
      ['published', 'before', null, { text: 'a\u0000b' }, 'job'],
    );
    await assert.rejects(queue.publishEvent(''), badArgument(/name/));
    await assert.rejects(queue.publishEvent('large', 'x'.repeat(70_000)), badArgument(/64 KiB|65536/));
  });
});
