// A node-redis client as BullMQ's `connection`. Only the client's options are read, and node-redis has its own names for them.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { createClient } from 'redis';
import { createAuthority, createServerCertificate } from '../../support/certificates.mjs';
import { BOUNDED } from '../../support/harness.mjs';
import { addUser, redisSkip, startRedis } from '../../support/redis.mjs';
import { temporaryFolder } from '../../support/stores.mjs';
import { OURS, objectsOf } from '../support.mjs';

const HOST = '127.0.0.1';
const PASSWORD = 'p@ss';

/** Adds a job through `url`, and runs the job through `client`. */
async function assertSameJobs(url, client) {
  const producing = objectsOf(OURS[6], { connection: url });
  const working = objectsOf(OURS[6], { connection: client });
  try {
    const { id } = await producing.queue().add('job', 7);
    assert.equal((await working.queue().getJob(id))?.data, 7);
    working.worker(async (job) => job.data);
    assert.equal(await (await producing.queue().getJob(id)).waitUntilFinished(), 7);
  } finally {
    await Promise.all([producing.close(), working.close()]);
  }
}

describe('a node-redis client', { skip: redisSkip }, () => {
  test('works if it was made from a URL, and stays open', BOUNDED, async (t) => {
    const url = await (await startRedis({ password: PASSWORD })).newDatabase();
    const client = await createClient({ url }).connect();
    t.after(() => client.destroy());
    await assertSameJobs(url, client);
    await assertSameJobs(url, OURS[6].createNodeRedisClient(client));
    assert.equal(await client.ping(), 'PONG');
  });

  test('works if it was made from options, and is not connected', BOUNDED, async () => {
    const { url, port } = await startRedis({ password: PASSWORD });
    await addUser(url, 'app', 'secret', ['~*', '&*', '+@all']);
    const login = { username: 'app', password: 'secret', name: 'a-client-name' };
    const client = createClient({ socket: { host: HOST, port }, database: 3, ...login });
    await assertSameJobs(`${url}/3`, client);
    assert.equal(client.isOpen, false);
  });

  test('works over TLS', BOUNDED, async () => {
    const folder = temporaryFolder();
    const authority = await createAuthority(folder, 'authority');
    const tls = await createServerCertificate(folder, authority, `IP:${HOST}`);
    const { url, tlsPort } = await startRedis({ tls });
    const ca = readFileSync(authority.cert);
    await assertSameJobs(url, createClient({ socket: { host: HOST, port: tlsPort, tls: true, ca } }));
    await assertSameJobs(`${url}/1`, createClient({ url: `rediss://${HOST}:${tlsPort}/1`, socket: { ca } }));
  });

  test('works over a Unix socket', BOUNDED, async () => {
    const path = join(temporaryFolder(), 'redis.sock');
    const { url } = await startRedis({ password: PASSWORD, settings: { unixsocket: path } });
    await assertSameJobs(url, createClient({ socket: { path }, password: PASSWORD }));
    await assertSameJobs(`${url}/2`, createClient({ url: `unix://${path}?db=2`, password: PASSWORD }));
  });

  test('names its place, so that CONVEYOR_STORE__URL cannot merge two queues', BOUNDED, async (t) => {
    const { url, port } = await startRedis();
    process.env.CONVEYOR_STORE__URL = url;
    t.after(() => delete process.env.CONVEYOR_STORE__URL);
    const open = (database) =>
      new OURS[6].Queue('jobs', { connection: createClient({ socket: { host: HOST, port }, database }) });
    const first = open(1);
    t.after(() => first.close());
    assert.throws(() => open(2), /would merge the queue "jobs"/);
  });
});
