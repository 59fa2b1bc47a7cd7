# The ops for the Python tests of lists, written inputs, strings, rare dtypes, hooks and state.
sources: [ops.c]
ops:
  concat:
    inputs:
      xs:
        type: float32[N, *B]
        list: true
    outputs:
      y: float32[sum(N), *B]

  split:
    inputs:
      x: float32[N]
    outputs:
      parts:
        type: float32[sizes[i]]
        list: true
        count: len(sizes)
    attrs:
      sizes: list[int]
    requires: sum(sizes) == N

  count_items:
    inputs:
      xs:
        type: float32[*]
        list: true
        optional: true
      x:
        type: float32[*]
        optional: true
    outputs:
      y: int64[]

  extremes:
    inputs:
      x: float32[N]
    outputs:
      least: float32[]
      most:
        type: float32[]
        optional: true

  bump:
    types:
      T: [float32, int16]
    inputs:
      x:
        type: T[...]
        mutable: true
    outputs:
      y:
        inplace: x

  bump_both:
    inputs:
      a:
        type: float32[N]
        mutable: true
        strided: true
      b:
        type: float32[N]
        mutable: true
        strided: true
    outputs:
      strides: int64[2]

  bump_all:
    inputs:
      xs:
        type: float32[*]
        list: true
        mutable: true
    outputs:
      ys:
        inplace: xs

  spoil:
    inputs:
      x:
        type: float32[N]
        clobber: true
    outputs:
      y: float32[N]

  columns:
    inputs:
      x:
        type: float32[M, N]
        order: F
    outputs:
      y:
        type: float32[M, N]
        order: F
      stored: float32[M * N]

  positives:
    inputs:
      x: float32[N]
    outputs:
      y: float32[K <= N]
    attrs:
      lie: int = 0

  describe_lists:
    outputs:
      text: bytes[]
    attrs:
      bools: list[bool] = []
      ints: list[int] = [1, 2]
      floats: list[float] = [inf]
      strs: list[str] = []
      rows: list[list[int]] = []

  raw:
    inputs:
      x: any[...]
    outputs:
      y: uint8[nbytes(x)]

  same:
    types:
      T: [bfloat16, float8_e3m4, float8_e4m3, float8_e4m3b11fnuz, float8_e4m3fn, float8_e4m3fnuz,
          float8_e5m2, float8_e5m2fnuz, float8_e8m0fnu, int4, uint4, float4_e2m1fn]
    inputs:
      x: T[...]
    outputs:
      y: T[...]

  from_bits:
    types:
      T: [float4_e2m1fn, int4, float8_e3m4]
    inputs:
      x: uint8[N]
    outputs:
      y: T[?]

  negate4:
    inputs:
      x:
        type: float4_e2m1fn[...]
        mutable: true
    outputs:
      y:
        inplace: x

  shout:
    inputs:
      x: bytes[...]
    outputs:
      y: bytes[...]

  total_length:
    inputs:
      xs:
        type: bytes[*]
        list: true
    outputs:
      y: int64[]

  spell:
    inputs:
      x: uint8[N]
    outputs:
      y: bytes[]

  zeros:
    inputs:
      shape:
        type: int64[R]
        values: true
    outputs:
      y:
        type: int64[*]
        init: 0
    infer: zeros_infer
    check: zeros_check

  mode:
    inputs:
      x: any[N]
    outputs:
      y: any[N]
    signatures:
      - {x: int32 NCHW, y: int32 NCHW}
      - {x: int32 NHWC, y: int32 NHWC}

  tally:
    outputs:
      total: int64[]
    attrs:
      step: int = 1
    stateful: true
    create: tally_create
    destroy: tally_destroy

  crash:
    outputs:
      y: int32[]
