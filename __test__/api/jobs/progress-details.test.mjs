import assert from 'node:assert/strict';
import { badArgument, onEveryStoreAndClient } from '../../support/harness.mjs';
import { once } from '../../support/signals.mjs';

const DETAILS = { files: ['a\0', '\ud800'], tx: 1, deep: JSON.parse(`${'['.repeat(300)}${']'.repeat(300)}`) };

onEveryStoreAndClient('progress details', (it) => {
  it.inProcess(
    'reach the store, listeners and observers, until the next report',
    async ({ running, stored }) => {
      const { job, added, worker } = await running();
      const [updates, heard] = [added.observe()[Symbol.asyncIterator](), once(worker, 'progress')];
      await updates.next();
      await job.updateProgress(40, 'so far', DETAILS);
      for (const view of [job, await stored(job), (await heard).job, (await updates.next()).value.job])
        assert.deepEqual(view.progressDetails, DETAILS);
      await updates.return();

      await job.updateProgress(50);
      assert.deepEqual([job.progressDetails, (await stored(job)).progressDetails], [null, null]);
    },
  );

  it.inProcess('are in the stream that toResponse gives', async ({ running }) => {
    const { job, added, resolve } = await running();
    await job.updateProgress(40, undefined, { file: 'a' });
    let text = '';
    for await (const bytes of (await added.observe().toResponse(new Request('http://localhost'))).body) {
      text += Buffer.from(bytes);
      if (text.includes('event: progress')) resolve();
    }
    assert.ok(text.includes('{"progress":40,"message":null,"details":{"file":"a"}}'), text);
  });

  it('are refused if too large or not JSON, and start afresh with each attempt', async ({
    running,
    stored,
  }) => {
    const { job, reject, next } = await running({ attempts: 2 });
    await job.updateProgress(1, undefined, 'kept');
    for (const details of ['x'.repeat(64 << 10), 1n, () => {}])
      await assert.rejects(job.updateProgress(2, undefined, details), badArgument(/progress details/));
    assert.equal((await stored(job)).progressDetails, 'kept');
    reject(new Error('again'));
    assert.equal((await next()).job.progressDetails, null);
  });
});
