# The ops that the Python tests call.
sources: [ops.c]
ops:
  copy:
    types:
      T: [float32, float64, float16, bfloat16, int8, int16, int32, int64, uint8, uint16, uint32,
          uint64, bool, complex64, complex128]
    inputs:
      x: T[...]
    outputs:
      y: T[...]

  swap:
    types:
      T: [float32, float64, int16, uint8, complex128]
    inputs:
      a: T[*A]
      b: T[*B]
    outputs:
      new_a: T[*B]
      new_b: T[*A]

  scale:
    doc: Multiplies each row by a weight and a factor.
    inputs:
      x: float32[..., D]
      weight: float32[D]
      bias:
        type: float32[D]
        optional: true
    outputs:
      y: float32[..., D]
    attrs:
      factor: float = 1.0

  echo:
    outputs:
      values: float64[4]
    attrs:
      count: int
      flag: bool = false
      ratio: float = inf
      label: str = none

  count_up:
    outputs:
      y: int64[?, 2]

  ends:
    inputs:
      x: uint8[N]
    outputs:
      y: int64[3]

  hold:
    inputs:
      gate: int32[2]
      x: float32[N]
    outputs:
      y: float32[N]

  misbehave:
    outputs:
      y: int32[]
    attrs:
      how: str
