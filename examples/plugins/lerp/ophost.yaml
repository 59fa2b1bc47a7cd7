# One op with a form for each device. A machine builds those that it can run.
sources: [lerp.c, lerp.cu, lerp.cl]
ops:
  lerp:
    doc: Goes the given share of the way from a to b.
    inputs:
      a: float32[*A]
      b: float32[*A]
    outputs:
      y: float32[*A]
    attrs:
      share: float = 0.5
    devices:
      cpu: {}
      cuda: &kernel
        args: ptr a, ptr b, ptr y, float share, int64 size(y)
        grid: size(y)
      opencl: *kernel
    examples:
      - inputs: {a: [0, 10], b: [4, 20]}
        attrs: {share: 0.25}
        outputs: {y: [1, 12.5]}
