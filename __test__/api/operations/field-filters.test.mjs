import assert from 'node:assert/strict';
import { badArgument, names, onEveryStoreAndClient } from '../../support/harness.mjs';

onEveryStoreAndClient('the filters meta and data', (it) => {
  const ORDERS = [
    {
      name: 'theirs',
      data: { customer: { id: 4711 }, items: ['a b'] },
      opts: { meta: { customer: '4711', eu: 'yes' } },
    },
    { name: 'longer', data: { customer: { id: 94711 } }, opts: { meta: { customer: '94711' } } },
    { name: 'text', data: { customer: { id: '4711' } }, opts: { meta: { customer: '4711' } } },
    { name: 'elsewhere', data: { order: 4711, customer: null }, opts: { jobId: '4711' } },
  ];

  it('match whole values of the fields that they name', async ({ queue }) => {
    await queue.addBulk(ORDERS);
    for (const [filter, expected] of [
      [{ data: { 'customer.id': 4711 } }, ['theirs']],
      [{ data: { customer: { id: '4711' } } }, ['text']],
      [{ data: { 'items.0': 'a b', 'customer.id': 4711 } }, ['theirs']],
      [{ data: { customer: null } }, ['elsewhere']],
      [{ meta: { customer: '4711' } }, ['theirs', 'text']],
      [{ meta: { customer: '4711', eu: 'yes' } }, ['theirs']],
      [{ meta: { customer: '4711' }, data: { 'customer.id': 94711 } }, []],
    ])
      assert.deepEqual(names((await queue.findJobs(filter)).jobs), expected, JSON.stringify(filter));
    assert.equal(await queue.removeJobs({ data: { 'customer.id': 4711 } }), 1);
    assert.equal(await queue.cancelJobs({ meta: { customer: '4711' } }), 1);
  });

  it('are refused if a part is missing, in a search too', async ({ queue }) => {
    await queue.addBulk(ORDERS);
    for (const part of ['meta', 'data'])
      for (const value of [
        undefined,
        null,
        {},
        new Map([['a', 'b']]),
        { customer: '4711', other: undefined },
      ])
        for (const method of ['findJobs', 'countJobs', 'removeJobs'])
          await assert.rejects(queue[method]({ [part]: value }), badArgument(RegExp(part)));
    assert.equal(await queue.count('waiting'), 4);
  });
});
