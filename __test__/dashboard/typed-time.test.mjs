import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { MemoryStore, Queue, TestClock } from '@conveyor/core';
import { transformSync } from 'esbuild';

const source = readFileSync(new URL('../../dashboard/src/lib/typed-time.ts', import.meta.url), 'utf8');
const { timeOf } = await import(
  `data:text/javascript,${encodeURIComponent(transformSync(source, { loader: 'ts' }).code)}`
);

test('the dashboard fixes a time ago at the moment that the server would take', async (t) => {
  const clock = new TestClock();
  const store = new MemoryStore({ clock });
  t.after(() => store.disconnect());
  const queue = new Queue('jobs', { store });
  for (const delay of ['5ms', '20 millis', '1.5 secs', '2m', '1h 30min', '3 days', '1w', '2 months', '1y']) {
    const { delayUntil } = await queue.add('job', null, { delay });
    assert.equal(Math.round(timeOf(delay, delayUntil.getTime())), Number(clock.now()), delay);
  }
  assert.equal(timeOf('2030-01-31T09:00:00Z', 0), Date.UTC(2030, 0, 31, 9));
});
