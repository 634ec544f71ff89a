// Places the steps of a run in columns, so that every edge points to the right and passes behind no step.

/**
 * @typedef {{id: string, needs: string[]}} Vertex
 * @typedef {{x: number, y: number}} Point
 * @typedef {{from: string, to: string, points: Point[]}} Edge Each pair of points is a level stretch, and curves join them.
 * @typedef {{places: Map<string, Point>, edges: Edge[], width: number, height: number}} Layout
 * @typedef {{column: number, height: number, middle: number, before: Slot[], after: Slot[]}} Slot A step, or a lane for edges.
 */

export const stepSize = { width: 156, height: 56 };
const gap = { x: 36, y: 16 };
const sweeps = 4;

/**
 * @param {Vertex[]} vertices In the order of the file. They have no cycle.
 * @returns {Layout}
 */
export function layOut(vertices) {
  const columnOf = assignColumns(vertices);
  /** @type {Slot[][]} */
  const columns = [];
  /** @type {Map<string, Slot>} */
  const slots = new Map();
  // All edges from one step share a lane, which bounds the slots by steps times columns.
  const slotAt = (/** @type {string} */ id, /** @type {number} */ column) => {
    let slot = slots.get(`${column} ${id}`);
    if (!slot) {
      slot = { column, height: column === columnOf(id) ? stepSize.height : 0, middle: 0, before: [], after: [] };
      slots.set(`${column} ${id}`, slot);
      (columns[column] ??= []).push(slot);
      if (column > columnOf(id)) join(slotAt(id, column - 1), slot);
    }
    return slot;
  };
  const steps = vertices.map(({ id }) => ({ id, slot: slotAt(id, columnOf(id)) }));
  const links = vertices.flatMap(({ id, needs }) => needs.map((from) => ({ from, to: id })));
  for (const { from, to } of links) join(slotAt(from, columnOf(to) - 1), slotAt(to, columnOf(to)));

  for (const column of columns) settle(column, () => []);
  for (let sweep = 0; sweep < sweeps; sweep++) {
    for (const column of [...columns].reverse()) settle(column, (slot) => slot.after);
    for (const column of columns) settle(column, (slot) => slot.before);
  }

  const all = [...slots.values()];
  const top = all.reduce((least, slot) => Math.min(least, slot.middle - slot.height / 2), Infinity);
  const bottom = all.reduce((most, slot) => Math.max(most, slot.middle + slot.height / 2), top);
  const left = (/** @type {Slot} */ slot) => ({ x: slot.column * (stepSize.width + gap.x), y: Math.round(slot.middle - top) });
  const right = (/** @type {Slot} */ slot) => ({ x: left(slot).x + stepSize.width, y: left(slot).y });
  const edges = links.map(({ from, to }) => {
    const lanes = Array.from({ length: columnOf(to) - columnOf(from) }, (_, i) => slotAt(from, columnOf(from) + i));
    return { from, to, points: [...lanes.flatMap((slot) => [left(slot), right(slot)]), left(slotAt(to, columnOf(to)))].slice(1) };
  });
  return {
    places: new Map(steps.map(({ id, slot }) => [id, { x: left(slot).x, y: left(slot).y - stepSize.height / 2 }])),
    edges,
    width: columns.length * (stepSize.width + gap.x) - gap.x,
    height: Math.ceil(bottom - top),
  };
}

/**
 * A step goes one column past the last that it needs.
 * @param {Vertex[]} vertices
 */
function assignColumns(vertices) {
  const needsOf = new Map(vertices.map(({ id, needs }) => [id, needs]));
  /** @type {Map<string, number>} */
  const known = new Map();
  /** @type {(id: string) => number} */
  const columnOf = (id) => {
    const column = known.get(id) ?? 1 + Math.max(-1, ...(needsOf.get(id) ?? []).map(columnOf));
    known.set(id, column);
    return column;
  };
  return columnOf;
}

/** @param {Slot} from @param {Slot} to */
function join(from, to) {
  from.after.push(to);
  to.before.push(from);
}

/**
 * Moves each slot as near to the mean of its neighbours as the others allow. Slots that would overlap move as one block.
 * @param {Slot[]} column
 * @param {(slot: Slot) => Slot[]} neighboursOf
 */
function settle(column, neighboursOf) {
  for (const slot of column) {
    const neighbours = neighboursOf(slot);
    if (neighbours.length > 0) slot.middle = neighbours.reduce((sum, other) => sum + other.middle, 0) / neighbours.length;
  }
  column.sort((a, b) => a.middle - b.middle);
  /** @type {{slots: Slot[], top: number, height: number}[]} */
  const blocks = [];
  for (const slot of column) {
    let block = { slots: [slot], top: slot.middle - slot.height / 2, height: slot.height + gap.y };
    for (let above = blocks.at(-1); above && above.top + above.height > block.top; above = blocks.at(-1)) {
      const slots = [...above.slots, ...block.slots];
      const top = (above.top * above.slots.length + (block.top - above.height) * block.slots.length) / slots.length;
      block = { slots, top, height: above.height + block.height };
      blocks.pop();
    }
    blocks.push(block);
  }
  for (const block of blocks) {
    let top = block.top;
    for (const slot of block.slots) {
      slot.middle = top + slot.height / 2;
      top += slot.height + gap.y;
    }
  }
}
