# Ops with gradients, and with faults, for the PyTorch and TensorFlow bridges.
sources: [ops.c]
ops:
  affine:
    types:
      T: [float64, float32]
    inputs:
      x: T[..., D]
      weight: T[D]
      bias: {type: "T[D]", optional: true}
    outputs:
      y: T[..., D]
    attrs:
      factor: float = 1.5
    gradient: affine_gradient

  affine_gradient:
    types:
      T: [float64, float32]
    inputs:
      x: T[..., D]
      weight: T[D]
      bias: {type: "T[E]", optional: true}
      dy: T[..., D]
    outputs:
      dx: T[..., D]
      dweight: {type: "T[D]", init: 0}
      dbias: {type: "T[E]", optional: true, init: 0}
    attrs:
      factor: float

  take:
    inputs:
      x: float64[N]
      places: int64[M]
    outputs:
      y: float64[M]
      last: int64[]
    gradient: take_gradient

  take_gradient:
    inputs:
      x: float64[N]
      places: int64[M]
      dy: float64[M]
      dlast: int64[]
    outputs:
      dx: {type: "float64[N]", init: 0}

  risky:
    doc: Doubles x, but crashes if x[0] is 1, hangs if it is 2, and fails if it is 3.
    inputs:
      x: float32[N]
    outputs:
      y: float32[N]
    attrs:
      lambda: float = 2
