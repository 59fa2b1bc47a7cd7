# Attributes, conditions, expressions, small dtypes and type lists.
library: libops.so
ops:
  echo:
    outputs: {text: "bytes[]"}
    attrs:
      flag: bool = true
      count: int = -3
      scale: float = 0.5
      name: str = 'a "b", c'
      flags: list[bool] = [true, false]
      counts: list[int] = [1, 1]
      scales: list[float] = [0.25, 2]
      names: list[str] = [a, "b c"]
      table: list[list[int]] = [[1, 2], [], [3]]
  total:
    outputs: {sum: "float64[]"}
    attrs:
      weights: list[float]
      names: list[str] = []
  pool:
    inputs:
      x: float32[H, W]
    outputs:
      y: {type: "uint8[(H + pads[0][0] + pads[0][1]) // steps[0], ceil_div(W, steps[1])]", init: 0}
      facts: {type: "uint8[rank(x), nbytes(x), len(pads), sum(steps)]", init: 0}
    attrs:
      steps: list[int] = [1, 1]
      pads: list[list[int]] = [[0, 0]]
      mode: str = mean
      strict: bool = false
    requires:
      - 0 < H <= 8
      - mode in ("mean", "max")
      - not strict or (W % 2 == 0 and mode == "max")
  runs:
    outputs: {count: "int64[]"}
  reverse8:
    types:
      T: [float8_e3m4, float8_e4m3, float8_e4m3b11fnuz, float8_e4m3fn, float8_e4m3fnuz,
          float8_e5m2, float8_e5m2fnuz, float8_e8m0fnu]
    inputs: {x: "T[N]"}
    outputs: {y: "T[N]", code: "int64[]"}
  reverse4:
    types: {T: [int4, uint4, float4_e2m1fn]}
    inputs: {x: "T[...]"}
    outputs: {y: "T[...]", unpacked: "uint8[...]"}
  scalars:
    outputs: {text: "bytes[]"}
    attrs: {n: int = 1, f: float = 1.5, pads: "list[int] = [4, 5]"}
    args: >-
      context, tensor text, int8 -n, uint8 n, int16 -n, uint16 n, int32 -n, uint32 n, int64 -n,
      uint64 n, size_t len(pads), bool n, float f, double f / 2, ref int pads[1], ref float f,
      ref int64 sum(pads)
    returns: status
  pointers:
    inputs:
      x: {type: "float32[M, N]", order: F}
      rest: {type: "float32[*]", list: true, optional: true}
    outputs:
      text: bytes[]
      extra: {type: "float32[]", optional: true}
    attrs: {scales: "list[float] = [0.25, 2]", name: str = word}
    create: make_seven
    scratch: M * N
    args: >-
      context, tensor text, ptr x, shape x, strides x, ptr rest, tensor rest, int len(rest),
      ptr extra, ptr scales, str name, null, stream, state, scratch
    returns: status
  halve:
    inputs: {x: "float64[]"}
    outputs: {half: "float64[]"}
    args: ptr x
    returns: double half
  is_negative:
    inputs: {x: "float64[]"}
    outputs: {negative: "bool[]"}
    args: ptr x
    returns: bool negative
  report:
    inputs: {x: "int32[]"}
    outputs: {y: "int32[]", info: "int32[]"}
    args: ptr x, ptr y, ptr info
    status: info
  report_by_return:
    function: report
    inputs: {x: "int32[]"}
    outputs: {y: "int32[]", ignored: "int32[]", info: "int32[]"}
    args: ptr x, ptr y, ptr ignored
    returns: int info
    status: info
