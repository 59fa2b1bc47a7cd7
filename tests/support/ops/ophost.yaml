# Ops for tests. Each is described in ops.c.
library: libtesting.so
ops:
  add:
    reentrant: true
    inputs: {a: "float32[...]", b: "float32[...]"}
    outputs: {sum: "float32[...]"}
  reverse:
    types: {T: [uint8, bool, int16, float32, int64, complex128]}
    inputs: {x: "T[...]"}
    outputs: {y: "T[...]"}
  ends:
    inputs: {x: "uint8[N]"}
    outputs: {first: "uint8[]", last: "uint8[]", count: "int64[]"}
  two:
    inputs: {x: "float32[N]"}
    outputs: {a: "float32[N]", b: "float32[N]"}
  where:
    inputs: {x: "float32[...]"}
    outputs: {address: "int64[]"}
  describe:
    inputs:
      x: {type: "float32[N]", optional: true}
    outputs: {text: "uint8[256]"}
    attrs: {count: int, scale: float = 0.5, flag: bool = true, label: str = plain}
  fill:
    outputs: {y: "int64[?, ?]"}
  pid: &scalar
    inputs: {x: "int64[]"}
    outputs: {y: "int64[]"}
  count: *scalar
  scribble: *scalar
  alone: *scalar
  parallel: *scalar
  threads: *scalar
  cpus: *scalar
  fail: *scalar
  say: *scalar
  subnormal: *scalar
  crash: *scalar
  sleep_ms: *scalar
  meet:
    reentrant: true
    inputs: {x: "int64[]"}
    outputs: {y: "int64[]"}
