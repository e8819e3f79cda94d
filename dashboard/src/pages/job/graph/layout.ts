// Lays a directed graph out in columns, from left to right. All lengths are in pixels.

export const BOX = { width: 184, height: 56 };
const COLUMN_GAP = 48;
const ROW_GAP = 12;
const SWEEPS = 4;

export interface Edge {
  from: number;
  to: number;
}

export interface Layout<E extends Edge> {
  width: number;
  height: number;
  /** The top left corner of each node's box, in reading order: column by column, and each from the top. */
  boxes: { node: number; x: number; y: number }[];
  /** The SVG path of each edge, which ends at the edge's `to`. */
  lines: { edge: E; path: string }[];
}

/** A place in a column, either for a node's box or for a line that passes between the boxes. */
interface Slot {
  node?: number;
  column: number;
  height: number;
  middle: number;
  left: Set<Slot>;
  right: Set<Slot>;
}

/** Lays out the nodes from 0 to `count - 1`. An edge from a node to itself is left out. */
export function layOut<E extends Edge>(count: number, allEdges: E[]): Layout<E> {
  const edges = allEdges.filter(({ from, to }) => from !== to);
  const columnOf = assignColumns(count, edges);
  const columns: Slot[][] = [];
  const slots = new Map<string, Slot>();

  // The lines that leave one node share a slot in each column that they pass, which keeps a dense graph low.
  function slotOf(node: number, column: number): Slot {
    const known = slots.get(`${node} ${column}`);
    if (known) return known;
    const shape = columnOf(node) === column ? { node, height: BOX.height } : { height: 0 };
    const slot: Slot = { ...shape, column, middle: 0, left: new Set(), right: new Set() };
    slots.set(`${node} ${column}`, slot);
    columns[column] = [...(columns[column] ?? []), slot];
    return slot;
  }

  for (let node = 0; node < count; node++) slotOf(node, columnOf(node));
  const routes = edges.map((edge) => {
    const isBackward = columnOf(edge.from) > columnOf(edge.to);
    const [first, last] = isBackward ? [edge.to, edge.from] : [edge.from, edge.to];
    let previous = slotOf(first, columnOf(first));
    const route = [previous];
    for (let column = previous.column + 1; column <= columnOf(last); column++) {
      const slot = slotOf(column === columnOf(last) ? last : first, column);
      previous.right.add(slot);
      slot.left.add(previous);
      route.push(slot);
      previous = slot;
    }
    return { edge, route: isBackward ? route.reverse() : route };
  });

  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const column of columns.toReversed()) align(column, 'right');
    for (const column of columns) align(column, 'left');
  }
  const all = columns.flat();
  const top = Math.min(...all.map(({ middle, height }) => middle - height / 2));
  for (const slot of all) slot.middle = Math.round(slot.middle - top);

  return {
    width: leftOf(columns.length) - COLUMN_GAP,
    height: Math.max(...all.map(({ middle, height }) => middle + height / 2)),
    boxes: all.flatMap(({ node, column, middle }) =>
      node === undefined ? [] : { node, x: leftOf(column), y: middle - BOX.height / 2 },
    ),
    lines: routes.map(({ edge, route }) => ({ edge, path: pathThrough(route) })),
  };
}

const leftOf = (column: number): number => column * (BOX.width + COLUMN_GAP);

/** Puts each node one column before the earliest node that it points to. An edge that closes a cycle points back. */
function assignColumns(count: number, edges: Edge[]): (node: number) => number {
  const seen = new Set<number>();
  const distances = new Map<number, number>();
  function visit(node: number) {
    if (seen.has(node)) return;
    seen.add(node);
    for (const { from, to } of edges) if (from === node) visit(to);
    // Of a node's neighbours, only those that it points to have a distance by now, unless they are in a cycle with it.
    const ahead = edges.filter(({ from }) => from === node).map(({ to }) => distances.get(to) ?? -1);
    distances.set(node, Math.max(-1, ...ahead) + 1);
  }
  for (let node = 0; node < count; node++) visit(node);

  // A node that points nowhere would otherwise be in the last column, however early the nodes that point to it are.
  const longest = Math.max(...distances.values());
  const latest = (node: number) => longest - (distances.get(node) ?? 0);
  const columns = Array.from({ length: count }, (_, node) => {
    const sources = edges.filter(({ to }) => to === node).map(({ from }) => latest(from));
    const isEnd = sources.length > 0 && !edges.some(({ from }) => from === node);
    return isEnd ? Math.max(...sources) + 1 : latest(node);
  });
  return (node) => columns[node] ?? 0;
}

/** Sorts a column, and moves each slot as near to the middle of its neighbours on one side as the others allow. */
function align(column: Slot[], side: 'left' | 'right'): void {
  for (const slot of column) {
    if (slot[side].size > 0) slot.middle = mean([...slot[side]].map(({ middle }) => middle));
  }
  column.sort((a, b) => a.middle - b.middle);

  // The slots are stacked tightly, and each then wishes for some shift. Neighbours whose shifts would make them overlap
  // form a block, which moves as one.
  const blocks: { slots: Slot[]; shifts: number[] }[] = [];
  let bottom = 0;
  for (const slot of column) {
    const stacked = bottom + slot.height / 2;
    let block = { slots: [slot], shifts: [slot.middle - stacked] };
    for (let above = blocks.at(-1); above && mean(above.shifts) > mean(block.shifts); above = blocks.at(-1)) {
      block = { slots: [...above.slots, ...block.slots], shifts: [...above.shifts, ...block.shifts] };
      blocks.pop();
    }
    blocks.push(block);
    slot.middle = stacked;
    bottom += slot.height + ROW_GAP;
  }
  for (const { slots, shifts } of blocks) for (const slot of slots) slot.middle += mean(shifts);
}

const mean = (values: number[]): number => values.reduce((sum, value) => sum + value, 0) / values.length;

/** Curves only in the gaps between columns, so that no line runs behind a box. */
function pathThrough(route: Slot[]): string {
  const parts = route.flatMap((slot, index) => {
    const next = route[index + 1];
    if (!next) return [];
    const direction = next.column - slot.column;
    const start = leftOf(slot.column) + (direction > 0 ? BOX.width : 0);
    // The last stretch is straight, so that the arrowhead sits squarely on the line.
    const [bend, level, end] = [0.42, 0.84, 1].map((share) =>
      Math.round(start + direction * COLUMN_GAP * share),
    );
    const [from, to] = [slot.middle, next.middle];
    return `${index === 0 ? 'M' : 'L'}${start} ${from}C${bend} ${from} ${bend} ${to} ${level} ${to}H${end}`;
  });
  return parts.join('');
}
