# One C function, which the daemon compiles once for each dtype in T.
sources: [scale_rows.c]
ops:
  scale_rows:
    doc: Weights the columns of x, and multiplies the result by a factor.
    types:
      T: [float32, float64]
    inputs:
      x: T[..., D]
      weight: T[D]
    outputs:
      y: T[..., D]
    attrs:
      factor: float = 1.0
