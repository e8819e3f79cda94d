import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { loadConfig, openStore, Queue, serveAdmin } from '@conveyor/core';
import { configFile, endpoint, fail, work } from '../../support/events.mjs';
import { temporaryFolder } from '../../support/stores.mjs';

// Only ever loaded: no store is opened while it still has this URL.
const SAMPLE = readFileSync(new URL('fixtures/webhook.yaml', import.meta.url), 'utf8');
const SAMPLE_URL = 'https://example.com/conveyor/events';
const ENABLED_SAMPLE = `${SAMPLE}  enabled: true\n`;

function withEnv(variables, run) {
  Object.assign(process.env, variables);
  try {
    return run();
  } finally {
    for (const name of Object.keys(variables)) delete process.env[name];
  }
}

const load = (yaml, env = {}) => withEnv(env, () => loadConfig(configFile(yaml)));

describe('loadConfig', () => {
  test('has safe defaults', () => {
    const { store, events, api } = loadConfig();
    assert.ok(!store.url && !events.webhook?.url);
    assert.deepEqual([events.enabled, events.bufferSize], [false, 1024]);
    assert.deepEqual(api, {
      listen: '127.0.0.1:8080',
      authTokens: [],
      allowUnauthenticated: false,
      readOnly: false,
      maxStreams: 10_000,
      corsOrigins: [],
    });
  });

  test('takes a value from the variable that it names, and never takes that name for a token', () => {
    const tokens = (text, env) =>
      load(`api:\n  auth_tokens:\n    - token: ${text}\n      name: web\n      allow: [add]\n`, env).api
        .authTokens;
    const braced = (name) => `\${${name}}`;
    for (const text of [braced('WEB_TOKEN'), `"${braced('WEB_TOKEN')}"`, '$WEB_TOKEN']) {
      assert.equal(tokens(text, { WEB_TOKEN: 'hush' })[0].token, 'hush');
      for (const env of [{}, { WEB_TOKEN: '' }])
        assert.throws(() => tokens(text, env), /api\.auth_tokens\.token: the variable WEB_TOKEN is not set/);
    }
    for (const text of [`hush${braced('WEB_TOKEN')}`, braced('WEB_TOKEN:-hush')])
      assert.throws(
        () => tokens(text, { WEB_TOKEN: 'x' }),
        ({ message }) => /whole value/.test(message) && !/hush/.test(message),
      );
    assert.equal(tokens('$2b$10$hush')[0].token, '$2b$10$hush');
  });

  test('loads the sample webhook block, once events are on', () => {
    const { webhook } = load(SAMPLE, { CONVEYOR_EVENTS__ENABLED: 'true' }).events;
    assert.deepEqual(webhook, {
      url: SAMPLE_URL,
      timeout: 10_000,
      maxRetries: 3,
      secret: 's3cret',
      queues: ['payments'],
      eventTypes: ['archived'],
    });
    assert.deepEqual(load(ENABLED_SAMPLE).events.webhook, webhook);
  });

  test('gives a webhook 10 s, 3 retries and no filter by default', () => {
    const { webhook } = load(`events: { enabled: true, webhook: { url: "${SAMPLE_URL}" } }`).events;
    const { timeout, maxRetries, queues, eventTypes } = webhook;
    assert.deepEqual([timeout, maxRetries, queues, eventTypes], [10_000, 3, [], []]);
  });

  test('lays the environment over the file, key by key', () => {
    const { store, events, api } = load(`${ENABLED_SAMPLE}  buffer_size: 5\napi:\n  auth_tokens: [old]\n`, {
      CONVEYOR_STORE__URL: 'memory:',
      CONVEYOR_EVENTS__BUFFER_SIZE: '64',
      CONVEYOR_EVENTS__WEBHOOK__TIMEOUT: '250ms',
      CONVEYOR_EVENTS__WEBHOOK__QUEUES: 'a,b',
      CONVEYOR_API__AUTH_TOKENS: 'one, two',
      CONVEYOR_API__READ_ONLY: 'true',
    });
    assert.deepEqual([store.url, events.bufferSize], ['memory:', 64]);
    assert.deepEqual([api.authTokens, api.readOnly], [['one', 'two'], true]);
    const { timeout, queues, secret } = events.webhook;
    assert.deepEqual([timeout, queues, secret], [250, ['a', 'b'], 's3cret']);
  });

  test('lets an empty variable turn the webhook off', () => {
    assert.ok(!load(SAMPLE, { CONVEYOR_EVENTS__WEBHOOK__URL: '' }).events.webhook?.url);
  });

  test('keeps a secret from the environment as text, whatever it looks like', () => {
    for (const text of ['007', '1e3', 'true', 'TRUE', '1.50', '123456789012345678901234567890']) {
      const env = { CONVEYOR_EVENTS__WEBHOOK__SECRET: text, CONVEYOR_API__AUTH_TOKENS: text };
      const { events, api } = load(ENABLED_SAMPLE, env);
      assert.deepEqual([events.webhook.secret, api.authTokens], [text, [text]]);
    }
  });

  test('reads the file named by CONVEYOR_CONFIG, unless it is given one', () => {
    const env = { CONVEYOR_CONFIG: configFile('events: { buffer_size: 7 }') };
    assert.equal(withEnv(env, loadConfig).events.bufferSize, 7);
    assert.equal(load('events: { buffer_size: 9 }', env).events.bufferSize, 9);
  });

  test("ignores the client's variables, and those that Kubernetes makes for a service", () => {
    const env = { CONVEYOR_ADDR: 'x', CONVEYOR_TOKEN: 'y', CONVEYOR_SERVICE_PORT: '80', CONVEYOR_PORT: '80' };
    assert.deepEqual(withEnv(env, loadConfig), loadConfig());
  });

  test('gives what openStore and serveAdmin take', async (t) => {
    const hook = await endpoint(t);
    const config = load(`${ENABLED_SAMPLE.replace(SAMPLE_URL, hook.url)}
store: { url: "memory:" }
api: { listen: "127.0.0.1:0", auth_tokens: [token] }`);
    assert.equal(config.events.webhook.url, hook.url);
    const store = await openStore(config);
    t.after(() => store.disconnect());
    const admin = await serveAdmin(store, config.api);
    t.after(() => admin.close());

    work('payments', store, () => fail('card declined'));
    const job = await new Queue('payments', { store }).add('charge', null);
    const { event, request } = await hook.next();
    assert.deepEqual([event.id, event.event_type], [job.id, 'archived']);
    assert.equal(request.headers.authorization, 'Bearer s3cret');
    assert.equal((await fetch(`${admin.url}/v1/queues`)).status, 401);
  });

  test('passes the payload limit on to the store', async (t) => {
    const store = await openStore(
      load('store: { url: "memory:" }', { CONVEYOR_STORE__MAX_PAYLOAD_BYTES: '4' }),
    );
    t.after(() => store.disconnect());
    await assert.rejects(new Queue('mail', { store }).add('job', 12345), /maxPayloadBytes is 4/);
  });

  test('leaves openStore to say that store.url is missing', async () => {
    await assert.rejects(openStore(loadConfig()), /store\.url/);
  });
});

describe('a config file as people save it', () => {
  const forms = {
    'with CRLF line ends': ENABLED_SAMPLE.replaceAll('\n', '\r\n'),
    'with a byte order mark': `\uFEFF${ENABLED_SAMPLE}`,
    'with no last newline': ENABLED_SAMPLE.trimEnd(),
    'as a marked document': `# Conveyor\n---\n${ENABLED_SAMPLE}...\n`,
    'with quoted values': ENABLED_SAMPLE.replace(/: (10s|3|true)/g, ': "$1"'),
    'with block lists': ENABLED_SAMPLE.replace(/ \[(\w+)\]/g, '\n      - $1'),
    'with one value for a list': ENABLED_SAMPLE.replace(/\[(\w+)\]/g, '$1'),
    'with keys spelt as in JavaScript': ENABLED_SAMPLE.replace('max_retries', 'maxRetries').replace(
      'event_types',
      'eventTypes',
    ),
    'with milliseconds': ENABLED_SAMPLE.replace('10s', '10000'),
    'with empty sections': `store:\napi:\n  # read_only: true\n${ENABLED_SAMPLE}`,
  };
  for (const [form, yaml] of Object.entries(forms)) {
    test(form, () => assert.deepEqual(load(yaml), load(ENABLED_SAMPLE)));
  }

  test('with nothing but comments', () => assert.deepEqual(load('# to do\n'), loadConfig()));

  test('with values in capitals', () => {
    const yaml = (...values) =>
      `store: { synchronous: ${values[0]} }\nevents: { enabled: ${values[1]}, webhook: { event_types: ${values[2]} } }`;
    assert.deepEqual(load(yaml('NORMAL', 'TRUE', 'ARCHIVED')), load(yaml('normal', 'true', 'archived')));
  });

  test('with a filter left blank', () => {
    assert.deepEqual(load(ENABLED_SAMPLE.replace('[payments]', '')).events.webhook.queues, []);
  });

  test('under any name', () => {
    assert.deepEqual(loadConfig(configFile(ENABLED_SAMPLE, 'my config.conf')), load(ENABLED_SAMPLE));
  });

  test('never changes a secret that looks like a number', () => {
    for (const secret of ['007', '1e3', '0x1F', '1.50']) {
      let outcome;
      try {
        outcome = load(ENABLED_SAMPLE.replace('secret: s3cret', `secret: ${secret}`)).events.webhook.secret;
      } catch (error) {
        assert.match(error.message, /secret.*quot/);
        continue;
      }
      assert.equal(outcome, secret);
    }
  });
});

describe('bad configuration gives one line with the cause and the fix', () => {
  const edited = (from, to) => () => load(ENABLED_SAMPLE.replace(from, to));
  const cases = {
    'a webhook with events off': [() => load(SAMPLE), /events\.enabled/],
    'a misspelt section': [() => load('event:\n  enabled: true'), /event\b.*events/],
    'a misspelt key': [edited('max_retries', 'max_retrys'), /max_retrys.*max_retries/],
    'a misspelt variable': [() => load('', { CONVEYOR_API__READONLY: 'true' }), /readonly.*read_only/i],
    'a broker in a variable': [
      () => load('', { CONVEYOR_BROKER__DSN: 'postgres://app:s3cret@db/jobs' }),
      /CONVEYOR_STORE__URL/,
    ],
    'a broker in the file': [() => load('broker: { dsn: "postgres://app:s3cret@db/jobs" }'), /store\.url/],
    'a duration in M': [edited('10s', '3M'), /timeout.*minutes or months/],
    'a misspelt event type': [edited('_ARCHIVED', '_ARCHIVE'), /ARCHIVE\b.*archived.*released/],
    'an unknown durability': [() => load('store: { synchronous: extra }'), /synchronous.*full.*normal/],
    'a bad duration': [edited('10s', 'ten seconds'), /timeout.*ten seconds.*\ds/],
    'a word for a number': [() => load('events: { buffer_size: lots }'), /buffer_size/],
    'a fraction for a count': [() => load('events: { buffer_size: 1.5 }'), /buffer_size/],
    'a word for a switch': [() => load('api: { read_only: maybe }'), /read_only/],
    'a URL in place of its section': [() => load('store: postgres://app:s3cret@db/jobs'), /store.*url/],
    'a key given twice': [() => load('api:\n  read_only: true\napi:\n  listen: x'), /api/],
    'broken YAML': [edited('    timeout', '\ttimeout'), /line \d/],
    'a list for a document': [() => load('- events'), /conveyor\.yaml/],
    'a missing file': [() => loadConfig('missing.yaml'), /missing\.yaml/],
    'a folder': [() => loadConfig(temporaryFolder()), /case-/],
  };
  for (const [name, [run, message]] of Object.entries(cases)) {
    test(name, () => {
      assert.throws(run, { message });
      assert.throws(run, (error) => !/\n|s3cret/.test(error.message));
    });
  }
});
