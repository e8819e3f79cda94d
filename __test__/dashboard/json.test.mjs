import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { transformSync } from 'esbuild';

const source = readFileSync(new URL('../../dashboard/src/lib/json.ts', import.meta.url), 'utf8');
const { code } = transformSync(source, { loader: 'ts' });
const { compact, elements, leaves, members, objectOf, pretty } = await import(
  `data:text/javascript,${encodeURIComponent(code)}`
);

const VALUES = [
  null,
  -1.5,
  '',
  'a "b": {c}, [d] \\',
  [],
  {},
  [[], {}, [[1]]],
  { 'k":,': { '': [true, ' '] }, z: {} },
];

test('the dashboard lays JSON out and takes it apart as the built-in functions do', () => {
  for (const value of [...VALUES, VALUES]) {
    const [tight, loose] = [JSON.stringify(value), JSON.stringify(value, null, 2)];
    assert.equal(pretty(tight), loose);
    assert.equal(pretty(loose), loose);
    assert.equal(compact(loose), tight);
    assert.deepEqual(elements(`[ ${loose} , ${tight} ]`), [loose, tight]);
    assert.equal(objectOf(members(`{ "a\\":" : ${tight}, "b": 1 }`)), `{"a\\":":${tight},"b":1}`);
  }
});

test('the dashboard keeps what parsing would change', () => {
  const text = '{"2":9007199254740993,"1":1e999,"1":-0.10}';
  assert.equal(compact(pretty(text)), text);
  assert.equal(members(`{"data":${text}}`).get('data'), text);
});

test('the dashboard finds the path of each value, and keeps its text', () => {
  const json = '{ "a": [1e3, [], {"b,": "x\\"]"}, null], "": {}, "c": 9007199254740993 }';
  assert.deepEqual(
    Array.from(leaves(json), ({ path, json }) => `${path.join('.')}=${json}`),
    ['a.0=1e3', 'a.2.b,="x\\"]"', 'a.3=null', 'c=9007199254740993'],
  );
});
