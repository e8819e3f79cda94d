import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { FlowProducer, MemoryStore, Queue, Worker } from '@conveyor/core';

const store = new MemoryStore();
const add = (opts) => new Queue('jobs', { store }).add('a', {}, opts);
const work = (options) => new Worker('jobs', () => {}, { autoStart: false, ...options }).close();
const connection = { host: 'redis', port: 6379 };

/** Resolves with what the refusal says after naming the option. */
async function hintFor(option, call) {
  const error = await (async () => call())().then(assert.fail, (thrown) => thrown);
  assert.equal(error.name, 'TypeError');
  assert.ok(error.message.startsWith(`Unknown option "${option}"`), error.message);
  return error.message.slice(`Unknown option "${option}"`.length);
}

describe("an option of BullMQ's is refused with its counterpart", () => {
  for (const [option, call, counterpart, where = ''] of [
    ['repeat.pattern', () => add({ repeat: { pattern: '@daily' } }), /cron/],
    ['deduplication.id', () => add({ deduplication: { id: 'a' } }), /\bkey/],
    ['failParentOnFailure', () => add({ failParentOnFailure: true }), /failParentOnChildFailure/],
    ['ignoreDependencyOnFailure', () => add({ ignoreDependencyOnFailure: true }), /failParentOnChildFailure/],
    ['removeDependencyOnFailure', () => add({ removeDependencyOnFailure: true }), /failParentOnChildFailure/],
    ['autorun', () => work({ store, autorun: false }), /autoStart/],
    ['connection', () => work({ connection }), /store/, ' of a worker'],
    ['connection', () => work({ store, connection }), /store/, ' beside a store'],
    ['connection', () => new Queue('jobs', { connection }), /store/, ' of a queue'],
    ['connection', () => new FlowProducer({ connection }), /store/, ' of a flow producer'],
  ]) {
    test(option + where, async () => assert.match(await hintFor(option, call), counterpart));
  }
});

describe('an option with nothing near it is refused with no guess', () => {
  for (const [option, call] of [
    ['keepLogs', () => add({ keepLogs: 5 })],
    ['stackTraceLimit', () => add({ stackTraceLimit: 5 })],
    ['repeat.immediately', () => add({ repeat: { cron: '@daily', immediately: true } })],
    ['deduplication.keepLastIfActive', () => add({ deduplication: { key: 'a', keepLastIfActive: true } })],
    ['useWorkerThreads', () => work({ store, useWorkerThreads: true })],
    ['metrics', () => work({ store, metrics: {} })],
    ['streams', () => new Queue('jobs', { store, streams: {} })],
    ['banana', () => new MemoryStore({ banana: 1 })],
  ]) {
    test(option, async () => assert.doesNotMatch(await hintFor(option, call), /did you mean/));
  }
});
