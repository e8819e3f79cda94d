// The libraries that are built on BullMQ, installed from the registry beside the alias, so that npm checks their peers.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cp } from 'node:fs/promises';
import { before, test } from 'node:test';
import { button, inChromium, visit } from '../support/browser.mjs';
import { redisSkip, startRedis } from '../support/redis.mjs';
import { until } from '../support/signals.mjs';
import { devTool, isOfBullMq, newProject, packAll, run } from './project.mjs';

const nest = (version, bullmq) => [
  `@nestjs/common@${version}`,
  `@nestjs/core@${version}`,
  `@nestjs/bullmq@${bullmq}`,
];
const EVERYWHERE = [
  '@bull-board/api@9.10.1',
  '@bull-board/express@9.10.1',
  'express@5',
  'reflect-metadata',
  'rxjs',
];
const PARTS = {
  5: nest('11.2.16', '11.0.5'),
  6: [
    ...nest('12.6.3', '12.0.0'),
    'bullmq-otel@2.0.1',
    '@opentelemetry/sdk-metrics@2.12',
    '@opentelemetry/sdk-trace-node@2.12',
  ],
};

const tarballs = await packAll();
const redis = redisSkip ? undefined : await startRedis();

for (const version of [5, 6]) {
  const project = await newProject();
  const tarball = tarballs.find((path) => path.includes(`conveyor-bullmq-${version}.`));
  const program = async (file) => (await run(project, 'node', [file, await redis.newDatabase()])).stdout;

  inChromium(`bullmq@npm:@conveyor/bullmq@${version}`, () => {
    const it = (name, body) => test(name, { skip: redisSkip }, body);

    before(async () => {
      await cp(new URL('bullmq', import.meta.url), project, { recursive: true });
      const core = tarballs.filter((path) => !isOfBullMq(path));
      const packages = [...core, `bullmq@file:${tarball}`, ...PARTS[version], ...EVERYWHERE];
      await run(project, 'npm', [
        'install',
        '--ignore-scripts',
        '--strict-peer-deps',
        '--no-audit',
        ...packages,
      ]);
    });

    test('passes publint', () => run(project, devTool('publint'), ['run', '--strict', tarball]));

    it('runs a NestJS application, which then ends by itself', async () => {
      assert.equal(await program('nest.mjs'), 'welcome: busy\n1: sent to ada\nsent to ada\n');
    });

    if (version === 6)
      it('gives bullmq-otel one trace from the add to the end, and metrics', async () => {
        assert.deepEqual(JSON.parse(await program('otel.mjs')), {
          trace: ['add mail.welcome', 'complete mail', 'process mail'],
          metrics: ['bullmq.job.duration', 'bullmq.jobs.added', 'bullmq.jobs.completed'],
        });
      });

    it('shows its jobs in Bull Board, which can retry one', async (t) => {
      const options = { cwd: project, stdio: ['ignore', 'pipe', 'inherit'] };
      const server = spawn(process.execPath, ['board.mjs', await redis.newDatabase()], options);
      t.after(() => server.kill());
      const base = `http://127.0.0.1:${Number(await once(server.stdout, 'data'))}`;
      const { page } = await visit(t, base);
      await page.route(
        (url) => url.origin !== base,
        (route) => route.abort(),
      );
      const failures = [];
      page.on('response', (response) => response.status() >= 500 && failures.push(response.url()));
      const shows = async (path, text) => {
        await page.goto(base + path);
        await page.getByText(text).first().waitFor();
      };
      await shows('/queue/mail?status=delayed', 'newsletter');
      await shows('/queue/mail/book', 'chapter');
      await shows('/queue/mail?status=failed', 'No such mailbox');
      await button(page, 'Retry all').click();
      await button(page, 'Confirm').click();
      const state = async () => (await (await fetch(`${base}/api/queues/mail/1`)).json()).status;
      await until(async () => (await state()) === 'waiting');
      assert.deepEqual(await (await fetch(`${base}/api/queues/mail/1/logs`)).json(), [
        'tried the first server',
      ]);
      assert.deepEqual(failures, []);
    });
  });
}
