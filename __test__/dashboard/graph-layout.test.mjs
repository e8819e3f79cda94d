import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';

const { outputFiles } = buildSync({
  entryPoints: [fileURLToPath(new URL('../../dashboard/src/pages/job/graph/layout.ts', import.meta.url))],
  format: 'esm',
  write: false,
});
const { BOX, layOut } = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);

/** Checks what holds for any graph, and returns the left edge of each node. */
function columnsOf(count, pairs) {
  const edges = pairs.map(([from, to]) => ({ from, to }));
  const { width, height, boxes, lines } = layOut(count, edges);
  assert.equal(boxes.length, count);
  for (const [index, { x, y }] of boxes.entries()) {
    assert.ok(x >= 0 && y >= 0 && x + BOX.width <= width && y + BOX.height <= height);
    const above = boxes[index - 1];
    assert.ok(above?.x !== x || above.y + BOX.height < y);
  }
  assert.equal(lines.length, edges.filter(({ from, to }) => from !== to).length);
  for (const { path } of lines) assert.match(path, /^M[\d CHL]+$/);
  return boxes.toSorted((a, b) => a.node - b.node).map(({ x }) => x);
}

const pairsOf = (count, isLinked) =>
  Array.from({ length: count ** 2 }, (_, at) => [Math.floor(at / count), at % count]).filter(([from, to]) =>
    isLinked(from, to),
  );

test('every edge of a graph without cycles points right, and no boxes overlap', () => {
  for (const step of [1, 2, 3, 5, 7, 11, 23]) {
    const pairs = pairsOf(60, (from, to) => from < to && (from * 31 + to * 17) % step === 0);
    const lefts = columnsOf(60, pairs);
    for (const [from, to] of pairs) assert.ok(lefts[from] < lefts[to]);
  }
});

test('a graph with cycles is laid out too', () => {
  columnsOf(1, [[0, 0]]);
  for (const count of [2, 3, 60]) {
    columnsOf(
      count,
      pairsOf(count, (from, to) => to === (from + 1) % count),
    );
    columnsOf(
      count,
      pairsOf(count, () => true),
    );
  }
  for (let bits = 0; bits < 2 ** 16; bits += 61) {
    columnsOf(
      4,
      pairsOf(4, (from, to) => bits & (1 << (from * 4 + to))),
    );
  }
});
