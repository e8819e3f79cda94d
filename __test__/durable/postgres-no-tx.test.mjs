import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { FlowProducer } from '@conveyor/core';
import pg from 'pg';
import { recordingLogger } from '../support/logger.mjs';
import { postgresSkip } from '../support/postgres.mjs';
import { jobsNamed, openQueue, ownServer } from './helpers.mjs';

describe('a tx with no transaction open', { skip: postgresSkip }, () => {
  const server = ownServer();

  /** Adds in each way with the `tx` that `choose` gives, and resolves with what was logged. */
  async function logOf(t, choose) {
    const url = await server.newDatabase();
    const { logger, lines } = recordingLogger();
    const { store, queue } = await openQueue(t, url, { logger });
    const pool = new pg.Pool({ connectionString: url });
    const client = await pool.connect();
    try {
      const tx = await choose({ pool, client });
      await queue.add('single', null, { tx });
      await queue.addBulk(jobsNamed('bulk', 2), { tx });
      await new FlowProducer({ store }).add({ name: 'flow', queueName: 'jobs', data: null }, { tx });
      await client.query('COMMIT');
    } finally {
      client.release();
      await pool.end();
    }
    assert.equal(await queue.count('waiting'), 4);
    return lines;
  }

  for (const [title, choose] of Object.entries({
    'a pool': ({ pool }) => pool,
    'a client before BEGIN': ({ client }) => client,
    'a function over a pool': ({ pool }) => pool.query.bind(pool),
  })) {
    test(`${title} adds the jobs, with one warning`, async (t) =>
      assert.match((await logOf(t, choose)).join('\n'), /^warn: .*\btx\b.*transaction.*$/));
  }

  for (const begin of ['BEGIN', 'BEGIN; SAVEPOINT nested']) {
    test(`is not suspected after ${begin}`, async (t) =>
      assert.deepEqual(await logOf(t, ({ client }) => client.query(begin).then(() => client)), []));
  }
});
