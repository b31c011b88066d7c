/** Solving the small systems behind a posterior. */

/** Solves (A + I) x = b by Cholesky's factors, which take the place of `lower`, the lower half of A. */
export function solver(lower: Float64Array, size: number): (b: ArrayLike<number>) => Float64Array {
  for (let i = 0; i < size; i++) {
    for (let j = 0; j <= i; j++) {
      let rest = lower[i * size + j];
      for (let k = 0; k < j; k++) rest -= lower[i * size + k] * lower[j * size + k];
      lower[i * size + j] = j < i ? rest / lower[j * size + j] : Math.sqrt(Math.max(rest, 0) + 1);
    }
  }
  return (b) => {
    const x = new Float64Array(b);
    for (let i = 0; i < size; i++) {
      for (let k = 0; k < i; k++) x[i] -= lower[i * size + k] * x[k];
      x[i] /= lower[i * size + i];
    }
    for (let i = size - 1; i >= 0; i--) {
      x[i] /= lower[i * size + i];
      for (let k = 0; k < i; k++) x[k] -= lower[i * size + k] * x[i];
    }
    return x;
  };
}
