/** The items that can be recommended, column by column. */

import { checkLimit } from "./archive.js";
import {
  type Cell,
  ColumnReader,
  distinct,
  LIST,
  NULL,
  NUMBER,
  type PackedColumn,
  SIGNED,
  TEXT,
} from "./columns.js";
import {
  compareCodePoints,
  demand,
  isCount,
  isNumber,
  isRecord,
  isText,
  isTexts,
  type Json,
  once,
} from "./text.js";

export type { Cell };
export const MAX_ITEMS = 5_000_000;
const NEVER = 253_370_764_800; // the start of the year 9999, which databases write for an expiry that never comes
const EARLIEST = -62_104_060_800; // the year 2
export const CELL_FIELDS = ["titles", "tags", "expires"] as const; // what every catalog has besides its ids
const KINDS = { ids: TEXT, titles: TEXT, tags: LIST, expires: NUMBER | NULL };

/** How to make each part of a catalog, when it is first read. */
interface Parts {
  titles(): readonly string[];
  tags(): readonly (readonly string[])[];
  expires(): readonly (number | null)[];
  column(name: string): readonly Cell[];
}

/**
 * Every array has one entry per item.
 *
 * A missing title is "". `expires` is in seconds since 1970, or null for never. `columns` holds the
 * operator's further columns, which apps filter on. An array there is a list of values, such as allergens.
 */
export class Catalog {
  readonly length: number;
  private readonly parts: Omit<Parts, "column">;
  private readonly further: ReadonlyMap<string, () => readonly Cell[]>;
  private readonly all = once(() => new Map([...this.further].map(([name, cells]) => [name, cells()])));

  /** Each id's row. */
  readonly rowOf: () => ReadonlyMap<string, number> = once(() => {
    const { ids } = this;
    const rows = new Map<string, number>();
    for (let row = 0, end = ids.length; row < end; row++) rows.set(ids[row], row);
    return rows;
  });

  constructor(
    readonly ids: readonly string[],
    readonly columnNames: readonly string[],
    { titles, tags, expires, column }: Parts,
  ) {
    this.length = ids.length;
    this.parts = { titles: once(titles), tags: once(tags), expires: once(expires) };
    this.further = new Map(columnNames.map((name) => [name, once(() => column(name))]));
  }

  /** Throws if an id is repeated. */
  checked(): this {
    demand(this.rowOf().size === this.length, "the catalog repeats an id");
    return this;
  }

  get titles(): readonly string[] {
    return this.parts.titles();
  }

  get tags(): readonly (readonly string[])[] {
    return this.parts.tags();
  }

  get expires(): readonly (number | null)[] {
    return this.parts.expires();
  }

  /** It decodes every further column. */
  get columns(): ReadonlyMap<string, readonly Cell[]> {
    return this.all();
  }

  /** It decodes that one alone. */
  column(name: string): readonly Cell[] | undefined {
    return this.further.get(name)?.();
  }

  /** Throws unless these are a whole, well-typed catalog. A repeated id shows only in `checked`. */
  static fromColumns(described: Json, data: Uint8Array, wasChecked = false): Catalog {
    const count = described.items;
    demand(isCount(count), "the catalog does not say how many items it has");
    checkLimit(count, MAX_ITEMS, "items");
    const reader = new ColumnReader(data, wasChecked);
    const fixed = <T extends Cell>(name: keyof typeof KINDS) =>
      checkKinds(name, reader.column(described[name], count)).cells as () => T[];
    const ids = fixed<string>("ids")();
    const columns = new Map(
      (described.columns as Json[]).map((form) => [form.name, reader.column(form, count)]),
    );
    const names = [...columns.keys()];
    demand(isTexts(names), "the catalog has a column whose name is not text");
    if ("order" in described && !wasChecked) {
      demand(!("codes" in described.ids), "the catalog's order does not fit its ids");
      checkOrder(ids, reader.array(described.order, SIGNED));
    }
    return new Catalog(ids, names, {
      titles: fixed<string>("titles"),
      tags: fixed<string[]>("tags"),
      expires: fixed<number | null>("expires"),
      column: (name) => (columns.get(name) as PackedColumn).cells(),
    });
  }

  /** Format 1. Throws unless `data` is a whole, well-typed catalog. */
  static fromJson(data: Json): Catalog {
    checkLimit(data.ids.length, MAX_ITEMS, "items");
    const checked = (name: string, column: Json, fits: (cell: unknown) => boolean): Json[] => {
      demand(
        Array.isArray(column) && column.length === data.ids.length && column.every(fits),
        wrongType(name),
      );
      return column;
    };
    const titles = checked("titles", data.titles, isText);
    const tags = checked("tags", data.tags, isTexts);
    const expires = checked("expires", data.expires, (cell) => cell === null || isNumber(cell));
    demand(isRecord(data.columns), "the catalog's columns have no names");
    const isPlain = (cell: unknown) => cell === null || typeof cell !== "object";
    const columns = new Map(
      Object.entries(data.columns).map(([name, cells]) => [name, checked(name, cells, isPlain)]),
    );
    return new Catalog(checked("ids", data.ids, isText), [...columns.keys()], {
      titles: () => titles,
      tags: () => {
        const [values, codes] = distinct(tags); // items with equal tags share one array
        return Array.from(codes, (code) => values[code]);
      },
      expires: () =>
        expires.map((moment) => (moment === null || moment >= NEVER ? null : Math.max(moment, EARLIEST))),
      column: (name) => columns.get(name) as Cell[],
    }).checked();
  }
}

/** A list as format 1 stores it and as apps are given it: the text "a|b". */
export function listAsText(cell: Cell): string | number | boolean | null {
  return typeof cell === "object" && cell !== null ? cell.join("|") : cell;
}

/** The column. Throws unless its cells suit the catalog's field of this name. */
export function checkKinds(name: keyof typeof KINDS, column: PackedColumn): PackedColumn {
  demand(!(column.kinds & ~KINDS[name]), wrongType(name));
  demand(
    column.numbers.every((moment) => moment >= EARLIEST && moment < NEVER),
    "the catalog has an expiry that is not a time",
  );
  return column;
}

const wrongType = (name: string) => `the catalog's '${name}' must hold one value of the right type per item`;

/** This SDK finds ids without the order, and checks it only so as to refuse what other readers do. */
function checkOrder(ids: readonly string[], steps: ArrayLike<number>): void {
  let sound = steps.length === ids.length;
  for (let n = 0, row = 0; sound && n < steps.length; row += steps[n++]) {
    const next = ids[row + steps[n]];
    sound = next !== undefined && (n === 0 || compareCodePoints(ids[row], next) < 0);
  }
  demand(sound, "the catalog repeats an id, or its order is wrong");
}
