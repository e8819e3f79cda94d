// BullMQ is the oracle: the same random calls must give the same results, states and events on it and on our package.
// TEST_SEEDS=200 tries more seeds, and TEST_SEED=7 just that one.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inspect } from 'node:util';
import { BOUNDED } from '../../support/harness.mjs';
import { seeded } from '../../support/random.mjs';
import { redisSkip, startRedis } from '../../support/redis.mjs';
import { eachStore } from '../../support/stores.mjs';
import { connectionOf, OURS, real } from '../support.mjs';
import { callsFrom, Side } from './calls.mjs';

const CALLS = 80;
const { TEST_SEED, TEST_SEEDS = 2 } = process.env;
const seeds = TEST_SEED ? [TEST_SEED] : [...Array(Number(TEST_SEEDS)).keys()];
const redis = redisSkip ? undefined : await startRedis();

async function compare(sides, nextCall) {
  const onBoth = async (look) => {
    const [expected, actual] = await Promise.all(sides.map(look));
    // Part by part, so that a failure shows little but the difference.
    for (const part of Object.keys({ ...expected, ...actual }))
      assert.deepEqual({ [part]: actual[part] }, { [part]: expected[part] });
    return expected;
  };
  const trail = [];
  try {
    while (trail.length < CALLS) {
      const [description, call] = nextCall(await onBoth((side) => side.view()));
      trail.push(inspect(description, { depth: 9, breakLength: Infinity, compact: true }).split('\n')[0]);
      await onBoth((side) => side.outcomeOf(call));
    }
    assert.notDeepEqual(await onBoth((side) => side.history()), {});
  } catch (error) {
    error.message += `\nafter:\n${trail.join('\n')}`;
    throw error;
  }
}

eachStore('the same calls as on BullMQ', ({ kind, open }) => {
  for (const version of [5, 6])
    for (const seed of seeds)
      test(`version ${version}, seed ${seed}`, { ...BOUNDED, skip: redisSkip }, async (t) => {
        const sides = [
          await Side.open(await real(version), connectionOf(await redis.newDatabase())),
          await Side.open(OURS[version], await open(t, { logger: {} })),
        ];
        try {
          await compare(sides, callsFrom(seeded(kind, version, seed), seed % 2 === 1));
        } finally {
          for (const { make } of sides) await make.close();
        }
      });
});
