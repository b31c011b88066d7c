/**
 * `Matrix`'s inner loop in WebAssembly, which multiplies four numbers at once where JavaScript has one.
 *
 * It is assembled here, from the instructions' names in the WebAssembly 2.0 specification (chapter 5). In C:
 *
 *     void panel(v128 *cells, float *input, float *end, v128 *output) {
 *       v128 sums[8] = {0};
 *       do { for (k = 0; k < 8; k++) sums[k] += splat(*input) * *cells++; } while (++input < end);
 *       for (k = 0; k < 8; k++) output[k] = sums[k];
 *     }
 */

/** Arguments are addresses in `buffer`, in bytes. */
export interface Kernel {
  readonly buffer: ArrayBuffer;
  readonly panel: (cells: number, input: number, end: number, output: number) => void;
}

/** The outputs that one call works out. */
export const PANEL = 32;

declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Memory: new (pages: { initial: number; maximum: number }) => { buffer: ArrayBuffer };
  Instance: new (module: object, imports: object) => { exports: Pick<Kernel, "panel"> };
};

type Code = number | Code[];

function assemble(): Uint8Array {
  const [I32, V128, FUNCTION, END] = [0x7f, 0x7b, 0x60, 0x0b];
  const bytes = (code: Code): number[] => (typeof code === "number" ? [code] : code.flatMap(bytes));
  const number = (value: number) => [(value & 127) | 128, value >> 7]; // LEB128, always in two bytes
  const sized = (...code: Code[]) => [number(bytes(code).length), code];
  const name = (text: string) => sized([...text].map((letter) => letter.charCodeAt(0)));

  const get = (local: number) => [0x20, local];
  const set = (local: number) => [0x21, local];
  const advance = (local: number, by: number) => [get(local), 0x41, number(by), 0x6a, set(local)]; // i32.add
  const load = (offset: number) => [0xfd, 0x00, 4, offset];
  const store = (offset: number) => [0xfd, 0x0b, 4, offset];
  const [LOAD32_SPLAT, F32X4_ADD, F32X4_MUL] = [
    [0xfd, 0x09, 2, 0],
    [0xfd, 0xe4, 1],
    [0xfd, 0xe6, 1],
  ];
  const [LOOP, I32_LT_U, BR_IF] = [[0x03, 0x40], 0x49, [0x0d, 0]];

  const [cells, input, end, output, factor, sums] = [0, 1, 2, 3, 4, 5];
  const eight = [0, 1, 2, 3, 4, 5, 6, 7];
  const body = [
    [1, 9, V128], // the locals: `factor` and the sums
    [LOOP, get(input), LOAD32_SPLAT, set(factor)],
    eight.map((k) => [
      get(sums + k),
      get(factor),
      get(cells),
      load(16 * k),
      F32X4_MUL,
      F32X4_ADD,
      set(sums + k),
    ]),
    [advance(cells, 4 * PANEL), advance(input, 4), get(input), get(end), I32_LT_U, BR_IF, END],
    eight.map((k) => [get(output), get(sums + k), store(16 * k)]),
    END,
  ];
  const module = [
    [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0], // "\0asm", version 1
    [1, sized(1, FUNCTION, 4, I32, I32, I32, I32, 0)], // the types
    [2, sized(1, name("host"), name("memory"), 2, 0, 0)], // the imports
    [3, sized(1, 0)], // the functions
    [7, sized(1, name("panel"), 0, 0)], // the exports
    [10, sized(1, sized(body))], // the code
  ];
  return Uint8Array.from(bytes(module));
}

let compiled: object | false | undefined;

/** A kernel with this much memory, unless the engine lacks WebAssembly's SIMD or the page forbids it. */
export function openKernel(size: number): Kernel | undefined {
  if (compiled === false) return undefined;
  try {
    compiled ??= new WebAssembly.Module(assemble());
    const pages = Math.ceil(size / 65_536);
    const memory = new WebAssembly.Memory({ initial: pages, maximum: pages });
    const { panel } = new WebAssembly.Instance(compiled, { host: { memory } }).exports;
    return { buffer: memory.buffer, panel };
  } catch {
    compiled ??= false;
    return undefined;
  }
}
