import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { TOKEN } from '../admin/support.mjs';
import { configFile, endpoint } from '../events/support.mjs';
import { temporaryFolder } from '../support/stores.mjs';
import { assertFailure, run, served, startServer } from './support.mjs';

describe('a SQLite file that is not there', () => {
  for (const command of ['queues', 'events', 'pause mail', 'jobs add mail welcome', 'schedules list mail']) {
    test(`is named by ${command}, and not made`, { timeout: 30_000 }, async (t) => {
      const cwd = temporaryFolder();
      const ended = await run(t, [...command.split(' '), '--store', 'sqlite:typo.db'], { cwd });
      assertFailure(ended, /typo\.db/, /no |not exist/i);
      assert.deepEqual(readdirSync(cwd), []);
    });
  }

  test('is not made when a config file names it', async (t) => {
    const folder = temporaryFolder();
    const config = configFile(`store: { url: "sqlite:${join(folder, 'typo.db')}" }`);
    assertFailure(await run(t, ['queues', '--config', config]), /typo\.db/);
    assert.deepEqual(readdirSync(folder), []);
  });

  test('is made by migrate and by serve', async (t) => {
    const cwd = temporaryFolder();
    await run(t, ['migrate', '--store', 'sqlite:migrated.db'], { cwd });
    await startServer(t, ['--dev', '--store', 'sqlite:served.db'], { cwd });
    for (const file of ['migrated.db', 'served.db']) {
      assert.equal((await run(t, ['queues', '--store', `sqlite:${file}`], { cwd })).code, 0);
    }
  });
});

describe('with a proxy in the environment', () => {
  async function startHttpProxy(t, variable = 'HTTP_PROXY') {
    const { url, received } = await endpoint(t, (response) => response.writeHead(502).end());
    const others = ['HTTP_PROXY', 'ALL_PROXY', 'NO_PROXY'].flatMap((name) => [name, name.toLowerCase()]);
    const env = { ...Object.fromEntries(others.map((name) => [name])), [variable]: new URL(url).origin };
    return { env, received };
  }

  const listQueues = (t, admin, hostname, env) =>
    run(t, ['queues', '--token', TOKEN, '--addr', Object.assign(new URL(admin.url), { hostname }).href], {
      env,
    });

  for (const [variable, hostname] of [
    ['HTTP_PROXY', '127.0.0.1'],
    ['http_proxy', 'localhost'],
    ['ALL_PROXY', '127.0.0.1'],
  ]) {
    test(`a command reaches ${hostname} directly, despite ${variable}`, async (t) => {
      const { env, received } = await startHttpProxy(t, variable);
      const { code, stderr } = await listQueues(t, (await served(t)).admin, hostname, env);
      assert.deepEqual([code, stderr, received.length], [0, '', 0]);
    });
  }

  test('a command reaches any other address through it', async (t) => {
    const { env, received } = await startHttpProxy(t);
    // This is no loopback address, yet with no proxy it would lead only to the test's own server.
    await listQueues(t, (await served(t)).admin, '0.0.0.0', env);
    assert.match(received[0].request.url, /^http:\/\/0\.0\.0\.0:\d+\/v1\/queues/);
  });

  test('a webhook on loopback is called directly', { timeout: 30_000 }, async (t) => {
    const { env, received } = await startHttpProxy(t);
    const hook = await endpoint(t);
    const { api } = await startServer(t, ['--dev'], {
      env: { ...env, CONVEYOR_EVENTS__WEBHOOK__URL: hook.url },
    });
    const { body } = await api.post('/v1/queues/mail/jobs', { name: 'job' });
    assert.deepEqual([(await hook.next()).event.id, received.length], [body.id, 0]);
  });
});
