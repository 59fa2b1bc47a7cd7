# Lists of tensors, optional outputs, broadcasts, and outputs that take after the first input.
library: libops.so
ops:
  concat:
    inputs:
      xs: {type: "float32[*A, N@axis, *B]", list: true}
    outputs:
      y: float32[*A, sum(N)@axis, *B]
    attrs: {axis: int = 0}
  split:
    inputs:
      x: float32[*A, N@axis, *B]
    outputs:
      parts: {type: "float32[*A, sizes[i]@axis, *B]", list: true, count: len(sizes)}
    attrs: {sizes: "list[int]", axis: int = 0}
    requires: sum(sizes) == N
  stack:
    types: {T: [float32, int64]}
    inputs:
      xs: {type: "T[...]", list: true}
    outputs:
      y: T[len(xs), ...]
  negate_each:
    inputs:
      xs: {type: "float32[*]", list: true}
    outputs:
      ys: {list: true}
  prefixes:
    inputs:
      x: float32[N]
    outputs:
      ys: {type: "float32[i]", list: true, count: N}
  add_to_each:
    inputs:
      step: float32[]
      xs: {type: "float32[*]", list: true, mutable: true}
  count_items:
    inputs:
      first: {type: "float32[*]", list: true, optional: true}
      between: {type: "float32[]", optional: true}
      second: {type: "float32[*]", list: true, optional: true}
    outputs:
      counts: int64[3]
  extremes:
    inputs:
      x: float32[N]
    outputs:
      least: {type: "float32[]", optional: true}
      made: int64[]
      copies: {type: "float32[N]", optional: true, list: true, count: 2}
      most: {type: "float32[]", optional: true}
  add:
    inputs: {a: "float32[*]", b: "float32[*]"}
    outputs: {y: "float32[broadcast(a, b)]"}
  like_first:
    types: {T: [float32, int64]}
    inputs: {x: "T[*]"}
    outputs:
      same:
      flags: bool
      pair: "[2]"
  copy_any:
    inputs: {x: "any[*]"}
    outputs: {y: {}}
  zeros_as:
    types: {T: [float32, int64, uint8], U: [int32, int64]}
    inputs: {x: "T[N]"}
    outputs: {y: "U[N]"}
  maybe_add:
    function: add
    inputs: {a: "float32[*]", b: "float32[*]"}
    outputs:
      y: {type: "float32[broadcast(a, b)]", optional: true}
