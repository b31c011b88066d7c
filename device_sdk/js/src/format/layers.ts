/**
 * A site's items as a stack of layers, each holding only what changed. docs/spec/site.md has the layout.
 *
 * An item keeps the *slot* at which a layer first added it, whatever rows later models give it. An `Order`
 * turns slots into one model's rows.
 */

import { BundleError } from "../errors.js";
import { type Archive, checkLimit } from "./archive.js";
import { Catalog, CELL_FIELDS, type Cell, checkKinds, MAX_ITEMS } from "./catalog.js";
import { ColumnReader, type PackedColumn, SIGNED } from "./columns.js";
import { demand, isCount, type Json } from "./text.js";

export interface Layer {
  readonly start: number;
  /** It takes the slots from `start` on, and names every column. */
  readonly added: Catalog;
  /** Earlier slots and their new cells, by the column's place: titles, tags, expiries, and then the others. */
  readonly changes: ReadonlyMap<number, readonly [Int32Array, PackedColumn]>;
  /** The slots that become hidden, or are shown again. */
  readonly toggled: Int32Array;
}

/** A release's rows are the items in `slots`, and then those in every slot from `rest` on. */
export interface Order {
  readonly slots: Int32Array;
  readonly rest: number;
}

/** Throws unless it is sound. */
export function parseLayer({ manifest, member, wasChecked }: Archive): Layer {
  const { start } = manifest;
  const added = Catalog.fromColumns(manifest.catalog, member("catalog.bin"), wasChecked);
  const reader = new ColumnReader(member("changes.bin"), wasChecked);
  const changes = new Map<number, [Int32Array, PackedColumn]>();
  for (const form of manifest.changes) {
    const { column } = form;
    const slots = readSlots(reader, form.slots, start);
    demand(
      isCount(column) && column < CELL_FIELDS.length + added.columnNames.length && !changes.has(column),
      "a layer changes a column that it lacks, or one column twice",
    );
    const cells = reader.column(form, slots.length);
    changes.set(column, [
      slots,
      column < CELL_FIELDS.length ? checkKinds(CELL_FIELDS[column], cells) : cells,
    ]);
  }
  return { start, added, changes, toggled: readSlots(reader, manifest.toggled, start + added.length) };
}

/** Throws unless it is sound. */
export function parseOrder({ manifest, member }: Archive): Order {
  const { rest } = manifest;
  return { slots: readSlots(new ColumnReader(member("order.bin")), manifest.slots, rest), rest };
}

/** The catalog that the layers, oldest first, add up to, and its hidden ids. A column is made when first read. */
export function stacked(layers: readonly Layer[], order: Order): [Catalog, Set<string>] {
  let count = 0;
  for (const { start, added } of layers) {
    if (start !== count) throw new BundleError("a layer of the catalog does not fit those below it");
    count += added.length;
  }
  checkLimit(count, MAX_ITEMS, "items");
  if (order.rest > count) throw new BundleError("the order of the rows does not fit the catalog's layers");

  const inOrder = <T>(bySlot: readonly T[]): T[] => {
    const { slots } = order;
    const rows: T[] = new Array(slots.length);
    for (let row = 0, end = slots.length; row < end; row++) rows[row] = bySlot[slots[row]];
    return rows.concat(bySlot.slice(order.rest));
  };
  /** `find` gives a layer's added cells, and the column's place in it. A layer without the column empties it. */
  const column = <T extends Cell>(find: (added: Catalog) => [readonly T[] | undefined, number]): T[] => {
    let cells: T[] = [];
    for (const { start, added, changes } of layers) {
      const [own, place] = find(added);
      cells = own ? cells.concat(own) : new Array(start + added.length).fill(null);
      const [slots, changed] = (own && changes.get(place)) ?? [];
      const values = changed?.cells() as T[];
      for (let n = 0; slots && n < slots.length; n++) cells[slots[n]] = values[n];
    }
    return inOrder(cells);
  };

  const ids = ([] as string[]).concat(...layers.map(({ added }) => added.ids));
  const hidden = new Set<string>();
  for (const { toggled } of layers)
    for (const slot of toggled) hidden.delete(ids[slot]) || hidden.add(ids[slot]);
  const catalog = new Catalog(inOrder(ids), layers[layers.length - 1].added.columnNames, {
    titles: () => column((added) => [added.titles, 0]),
    tags: () => column((added) => [added.tags, 1]),
    expires: () => column((added) => [added.expires, 2]),
    column: (name) =>
      column((added) => [added.column(name), CELL_FIELDS.length + added.columnNames.indexOf(name)]),
  });
  return [catalog, hidden];
}

/** Distinct slots below `limit`, which are stored as differences. */
function readSlots(reader: ColumnReader, form: Json, limit: unknown): Int32Array {
  demand(isCount(limit) && limit <= 2 * MAX_ITEMS, "a count of slots is not one");
  const steps = reader.array(form, SIGNED);
  const slots = new Int32Array(steps.length);
  const seen = new Uint8Array(steps.length && limit);
  for (let n = 0, slot = 0, end = steps.length; n < end; n++) {
    slot += steps[n];
    if (seen[slot] !== 0) throw new Error("a list of slots repeats one, or has one that is not there");
    seen[slot] = 1;
    slots[n] = slot;
  }
  return slots;
}
