# A small op for each part of the op model, for the tests of the gateway and the command line.
sources: [model.c]
flags: -O0 # the source is compiled for each op, in each test
ops:
  join:
    inputs:
      xs: {type: "uint8[N]", list: true}
      end: uint8[]
    outputs:
      y: uint8[sum(N) + 1]
  cut:
    inputs:
      x: uint8[N]
    outputs:
      parts: {type: "uint8[sizes[i]]", list: true, count: len(sizes)}
    attrs:
      sizes: list[int]
    requires: sum(sizes) == N
  blanks:
    outputs:
      ys: {type: "uint8[?]", list: true, count: 2, init: 7}
  weigh:
    inputs:
      xs: {type: "uint8[N]", list: true}
      weight: {type: "uint8[]", optional: true}
    outputs:
      total: uint8[]
      count: {type: "uint8[]", optional: true, init: 0}
  bump:
    inputs:
      x: {type: "uint8[N]", mutable: true}
    outputs:
      old: uint8[]
  bump_both:
    inputs:
      a: {type: "uint8[N]", mutable: true, strided: true}
      b: {type: "uint8[N]", mutable: true, strided: true}
    outputs:
      y: {inplace: b}
  number:
    doc: Numbers the elements in the order that they lie in memory.
    inputs:
      x: {type: "uint8[R, C]", order: F, mutable: true}
    outputs:
      y: {type: "uint8[R, C]", order: F}
  spoil:
    inputs:
      x: {type: "uint8[N]", clobber: true}
    outputs:
      y: uint8[N]
  nonzero:
    inputs:
      x: uint8[N]
    outputs:
      y: {type: "uint8[K <= N, 2]", order: F}
  shout:
    inputs:
      x: bytes[...]
    outputs:
      y: bytes[...]
  lengths:
    inputs:
      x: bytes[N]
    outputs:
      y: uint8[N]
  same:
    types:
      T: [float8_e3m4, float8_e4m3, float8_e4m3b11fnuz, float8_e4m3fn, float8_e4m3fnuz, float8_e5m2,
          float8_e5m2fnuz, float8_e8m0fnu, int4, uint4, float4_e2m1fn]
    inputs:
      x: T[...]
    outputs:
      y: T[...]
  widen:
    inputs:
      x: int4[N]
    outputs:
      y: int8[N]
  tell:
    outputs:
      text: bytes[]
    attrs:
      flags: list[bool] = [true]
      ints: list[int] = [1, 2]
      floats: list[float] = []
      words: list[str] = [a, "b c"]
      rows: list[list[int]] = [[1], []]
  build:
    inputs:
      x: any[N]
    outputs:
      y: uint8[3]
    signatures:
      - {x: uint8 NCHW, y: uint8 NCHW}
      - {x: uint8 NHWC, y: uint8 NHWC}
  ones:
    inputs:
      n: {type: "uint8[]", values: true}
    outputs:
      y: {type: "uint8[?]", init: 1}
    infer: ones_infer
    check: ones_check
  tally:
    doc: Adds up its inputs. 255 crashes it. It waits while `gate` is 1, having set it to that.
    inputs:
      x: uint8[]
      gate: {type: "uint8[]", optional: true, mutable: true}
    outputs:
      total: uint8[]
    attrs:
      start: int = 0
    create: tally_create
    destroy: tally_destroy
    stateful: true
