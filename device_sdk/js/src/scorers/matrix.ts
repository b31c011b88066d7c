/** A fixed matrix that vectors are multiplied by, which is where a page spends its arithmetic. */

import type { Table } from "../format/tables.js";
import type { Floats } from "./interface.js";
import { type Kernel, openKernel, PANEL } from "./simd.js";
import { zeros } from "./vectors.js";

const SMALL = 4096; // cells. Up to here, a kernel of its own would save next to nothing

/**
 * The outputs are kept in panels of 32, each a run of memory. A panel stops at its last input that counts,
 * since an item with few raters has zeros in all but its first columns.
 */
export class Matrix {
  private readonly kernel?: Kernel;
  private readonly depths: Int32Array;
  /** The input, then the output, then the panels. */
  private readonly memory: Floats;
  private readonly output: Floats;
  private readonly outputAt: number;
  private readonly cellsAt: number;

  /** The cell for an input i and an output o is `scale × stored[start + i × inputStep + o × outputStep]`. */
  constructor(
    stored: ArrayLike<number>,
    inputs: number,
    private readonly outputs: number,
    { inputStep = outputs, outputStep = 1, start = 0, scale = 1 } = {},
  ) {
    this.depths = new Int32Array(Math.ceil(outputs / PANEL));
    const depthOf = (first: number, end: number) => {
      for (let depth = inputs; depth > 1; depth--) {
        for (let output = first; output < end; output++) {
          if (stored[start + (depth - 1) * inputStep + output * outputStep]) return depth;
        }
      }
      return 1;
    };
    for (let panel = 0; panel < this.depths.length; panel++) {
      this.depths[panel] = depthOf(panel * PANEL, Math.min((panel + 1) * PANEL, outputs));
    }
    const cells = PANEL * this.depths.reduce((total, depth) => total + depth, 0);
    this.outputAt = PANEL * Math.ceil((inputs || 1) / PANEL);
    this.cellsAt = this.outputAt + PANEL * this.depths.length;
    this.kernel = cells > SMALL ? openKernel(4 * (this.cellsAt + cells)) : undefined;
    this.memory = new Float32Array(this.kernel?.buffer ?? new ArrayBuffer(4 * (this.cellsAt + cells)));
    this.output = this.memory.subarray(this.outputAt, this.outputAt + outputs);

    for (let output = 0, at = this.cellsAt; inputs && output < outputs; output++) {
      const lane = output % PANEL;
      const depth = this.depths[(output - lane) / PANEL];
      fillLane(this.memory, at + lane, depth, stored, start + output * outputStep, inputStep, scale);
      if (lane === PANEL - 1) at += depth * PANEL;
    }
  }

  /** Of a table with a row for each input. */
  static of({ stored, shape, scale }: Table): Matrix {
    return new Matrix(stored, shape[0], shape[1] ?? 1, { scale });
  }

  /** Of `count` rows of a table from `first` on, with each row an output. */
  static ofRows({ stored, shape: [, width], scale }: Table, first: number, count: number): Matrix {
    return new Matrix(stored, width, count, { inputStep: 1, outputStep: width, start: first * width, scale });
  }

  times(input: ArrayLike<number>): Floats {
    const { memory, depths, kernel, outputAt } = this;
    memory.set(input);
    for (let panel = 0, at = this.cellsAt; panel < depths.length; at += PANEL * depths[panel++]) {
      const output = outputAt + panel * PANEL;
      if (kernel) kernel.panel(4 * at, 0, 4 * depths[panel], 4 * output);
      else plainPanel(memory, at, depths[panel], output, Math.min(PANEL, this.outputs - panel * PANEL));
    }
    const outputs = zeros(this.outputs);
    outputs.set(this.output);
    return outputs;
  }
}

function fillLane(
  memory: Floats,
  at: number,
  depth: number,
  stored: ArrayLike<number>,
  first: number,
  step: number,
  scale: number,
): void {
  for (let n = 0; n < depth; n++) memory[at + n * PANEL] = scale * stored[first + n * step];
}

/** Four sums at a time, which do not wait for one another and share each read of the input. */
function plainPanel(memory: Floats, cells: number, depth: number, output: number, lanes: number): void {
  for (let lane = 0; lane < lanes; lane += 4) {
    let a = 0;
    let b = 0;
    let c = 0;
    let d = 0;
    for (let n = 0, at = cells + lane; n < depth; n++, at += PANEL) {
      const factor = memory[n];
      if (factor === 0) continue;
      a += factor * memory[at];
      b += factor * memory[at + 1];
      c += factor * memory[at + 2];
      d += factor * memory[at + 3];
    }
    memory[output + lane] = a;
    memory[output + lane + 1] = b;
    memory[output + lane + 2] = c;
    memory[output + lane + 3] = d;
  }
}
