import assert from 'node:assert/strict';
import { UnrecoverableError } from '@conveyor/core';
import { assertFields, ended, onEveryStore } from '../../support/harness.mjs';
import { wholeOutput } from '../../support/output.mjs';
import { history, shows } from '../../support/workflows.mjs';
import { asleep, saga, UNDONE } from './support.mjs';

async function cancel(job) {
  await job.cancel();
  return ended(job);
}

onEveryStore('a retry after undoing', (it) => {
  it('runs the first undone step and all later ones again, and no earlier one', async ({ queue, work }) => {
    const { ran, does, undoable } = saga();
    work(async (job) => {
      await job.step('price', does('price'));
      await undoable(job, 'charge');
      await job.step('mail', does('mail'));
      await job.waitFor('go');
      await job.step('ship', does('ship'));
    });
    const job = await asleep(queue);
    await cancel(job);
    assert.deepEqual(ran.splice(0), ['price', 'charge', 'mail', 'undo charge']);
    await job.retry();
    await job.send('go');
    assertFields(await ended(job), { state: 'completed', cancelledAt: null });
    assert.deepEqual(ran, ['charge', 'mail', 'ship']);
    assert.deepEqual(await history(job), [
      'step price completed',
      'step charge completed',
      'step mail completed',
      'waitFor go completed',
      'step ship completed',
    ]);
  });

  it('can be undone in its turn, with the new results', async ({ queue, work }) => {
    const refunds = [];
    let receipts = 0;
    work(async (job) => {
      await job.step('charge', () => ++receipts, { undo: (receipt) => refunds.push(receipt) });
      throw new Error('no van');
    });
    const job = await queue.add('order', {});
    await ended(job);
    await job.retry();
    await ended(job);
    assert.equal(await queue.retryJobs(), 1);
    await ended(job);
    assert.deepEqual(refunds, [1, 2, 3]);
  });

  it('has nothing to undo until it has run a step again', async ({ queue, work, stateOf }) => {
    const { order } = saga();
    const worker = work(order);
    const job = await asleep(queue);
    await cancel(job);
    await worker.close();
    await job.retry();
    await job.cancel();
    assert.equal(await stateOf(job), 'failed');
  });

  it('does not repeat a step whose undo failed, and can try that undo again', async ({ queue, work }) => {
    const { ran, does, undoable } = saga();
    work(async (job) => {
      await undoable(job, 'reserve', { undo: does('undo reserve', new UnrecoverableError('no')) });
      await undoable(job, 'charge');
      throw new Error('no van');
    });
    const job = await queue.add('order', {});
    await ended(job);
    await job.retry({ fromStep: 'charge' });
    await ended(job);
    assert.deepEqual(ran, [...UNDONE, 'charge', 'undo charge', 'undo reserve']);
  });

  it('leaves the output of one clean run', async ({ queue, work }) => {
    let round = 1;
    work(async (job) => {
      await job.step('price', () => job.write(`price ${round}`));
      await job.write('between');
      await job.step('charge', () => job.write(`charge ${round}`), { undo: () => job.write('refund') });
      await job.write(`charged ${round}`);
      await job.step('mail', () => job.write(`mail ${round}`));
      if (round === 1) throw new Error('no van');
    });
    const job = await queue.add('order', {});
    await ended(job);
    const kept = [];
    await assert.rejects(async () => {
      for await (const { value } of job.observe().output()) kept.push(value);
    }, /no van/);
    assert.deepEqual(kept, ['price 1', 'between', 'charge 1', 'charged 1', 'mail 1', 'refund']);
    round = 2;
    await job.retry();
    await job.waitUntilFinished();
    assert.deepEqual(await wholeOutput(job), ['price 1', 'between', 'charge 2', 'charged 2', 'mail 2']);
  });

  it('runs every item of a map again', async ({ queue, work }) => {
    const { ran, does, undoable } = saga();
    work(async (job) => {
      await job.map('items', ['a', 'b'], async (item) => {
        await undoable(job, `charge ${item}`);
        await job.step('ship', does(`ship ${item}`));
      });
      await job.waitFor('go');
    });
    const job = await asleep(queue);
    await cancel(job);
    ran.length = 0;
    await job.retry();
    await shows(job, 'waitFor go waiting');
    assert.deepEqual(ran.sort(), ['charge a', 'charge b', 'ship a', 'ship b']);
  });
});

onEveryStore('removing a job with steps to undo', (it) => {
  it('remove() refuses it until it has been undone', async ({ queue, work, stateOf }) => {
    const { ran, order } = saga();
    work(order);
    const job = await asleep(queue);
    await queue.pause();
    await assert.rejects(job.remove(), { code: 'conflict', message: /cancel/i });
    assert.equal(await stateOf(job), 'delayed');
    await job.cancel();
    await assert.rejects(job.remove(), { code: 'conflict' });
    await queue.resume();
    await ended(job);
    await job.remove();
    assert.deepEqual([await stateOf(job), ran], ['gone', UNDONE]);
  });

  it('remove() refuses an active one, and takes a completed one', async ({ queue, work, stateOf }) => {
    const { ran, undoable } = saga();
    work(async (job) => {
      await undoable(job, 'charge');
      return (await queue.getJob(job.id)).remove().catch(({ code }) => code);
    });
    const job = await queue.add('order', {});
    assert.equal(await job.waitUntilFinished(), 'conflict');
    await job.remove();
    assert.deepEqual([await stateOf(job), ran], ['gone', ['charge']]);
  });

  for (const [name, remove] of Object.entries({
    removeJobs: (queue) => queue.removeJobs(),
    clean: (queue) => queue.clean('delayed', 0),
  })) {
    it(`${name} passes over it`, async ({ queue, work, stateOf }) => {
      const { order } = saga();
      work({ order });
      const job = await asleep(queue);
      const plain = await queue.add('plain', {}, { delay: '1h' });
      assert.equal(await remove(queue), 1);
      assert.deepEqual([await stateOf(job), await stateOf(plain)], ['delayed', 'gone']);
    });
  }

  it('cancelJobs undoes it', async ({ queue, work }) => {
    const { ran, order } = saga();
    work(order);
    const job = await asleep(queue);
    assert.equal(await queue.cancelJobs(), 1);
    await ended(job);
    assert.deepEqual(ran, UNDONE);
  });

  it('obliterate removes it without undoing', async ({ queue, work, stateOf }) => {
    const { ran, order } = saga();
    const worker = work(order);
    const job = await asleep(queue);
    await queue.obliterate();
    await worker.close();
    assert.deepEqual([await stateOf(job), ran], ['gone', ['reserve', 'charge']]);
  });

  it('removeOnFail waits for the undoing', async ({ queue, work, stateOf }) => {
    const { ran, undoable } = saga();
    work(async (job) => {
      await undoable(job, 'charge', { undo: async () => ran.push(await stateOf(job)) });
      throw new Error('no van');
    });
    const job = await queue.add('order', {}, { removeOnFail: true });
    await assert.rejects(job.waitUntilFinished(), /no van/);
    assert.deepEqual([await stateOf(job), ran], ['gone', ['charge', 'active']]);
  });
});
