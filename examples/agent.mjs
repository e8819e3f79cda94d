// An agent whose model calls and tools are steps. It streams its words, asks before a refund, and survives kill -9.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Queue, SqliteStore, Worker } from '@conveyor/core';
import { streamText, tool } from 'ai';
import { z } from 'zod';
import { scriptedModel } from './agent/model.mjs';

// The tools have no `execute`, so `streamText` hands their calls back, and each becomes a step of its own.
const tools = {
  findOrder: tool({ inputSchema: z.object({ id: z.number() }) }),
  refund: tool({ inputSchema: z.object({ id: z.number(), euros: z.number() }) }),
};

function runTool({ toolName, input }) {
  console.log(`Tool ${toolName}`);
  return toolName === 'findOrder' ? { item: 'teapot', euros: 25, broken: true } : { refunded: input.euros };
}

async function agent(job, model) {
  const messages = [{ role: 'user', content: job.data }];
  for (;;) {
    const turn = await job.step('model', async (abortSignal) => {
      const result = streamText({ model, messages, tools, abortSignal });
      for await (const text of result.textStream) await job.write(text);
      return { messages: (await result.response).messages, calls: await result.toolCalls };
    });
    if (turn.calls.length === 0) return;
    messages.push(...turn.messages);

    for (const call of turn.calls) {
      const { toolCallId, toolName } = call;
      const isAllowed = toolName !== 'refund' || (await askFor(job, call));
      const value = isAllowed ? await job.step(toolName, () => runTool(call)) : 'Not approved';
      const output = { type: 'json', value };
      messages.push({ role: 'tool', content: [{ type: 'tool-result', toolCallId, toolName, output }] });
    }
  }
}

/** The job holds no worker while it waits for the answer. */
async function askFor(job, { toolName }) {
  await job.write(`[Allow ${toolName}?] `);
  return job.waitFor('approval', { timeout: '2 days' });
}

function work(filename, fate) {
  const store = new SqliteStore({ filename });
  const model = scriptedModel({ stalls: fate === 'doomed' });
  // Short leases, so that the crash is noticed within a second or so.
  new Worker('chats', (job) => agent(job, model), { store, lockDuration: '1s', stalledInterval: '200ms' });
  process.once('disconnect', () => store.disconnect());
}

async function chat(fate) {
  const folder = await mkdtemp(join(tmpdir(), 'conveyor-'));
  const filename = join(folder, 'jobs.db');
  const store = new SqliteStore({ filename });
  const job = await new Queue('chats', { store }).add('chat', 'My teapot came in pieces. It is order 1042.');
  let worker = fork(process.argv[1], [filename, fate]);

  let text = '';
  let hasApproved = false;
  for await (const { type, value } of job.observe().output()) {
    // A reset withdraws the words of a model call that was cut off. The whole output then comes again.
    text = type === 'reset' ? '' : text + value;

    if (!hasApproved && text.endsWith('?] ')) {
      console.log('Approving the refund');
      hasApproved = true;
      await job.send('approval', true);
    }
    if (worker.spawnargs.includes('doomed') && text.endsWith('refunded ')) {
      console.log('Killing the worker in mid-sentence');
      worker.kill('SIGKILL');
      worker = fork(process.argv[1], [filename]);
    }
  }
  console.log(`The reader has: ${text}`);

  worker.disconnect();
  await Promise.all([once(worker, 'exit'), store.disconnect()]);
  await rm(folder, { recursive: true });
}

const [filename, fate] = process.argv.slice(2);
if (filename) {
  work(filename, fate);
} else {
  console.log('A clean run');
  await chat('spared');
  console.log('\nA run with a crash');
  await chat('doomed');
}
