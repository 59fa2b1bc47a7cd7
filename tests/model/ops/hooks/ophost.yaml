# Ops with hooks, state and scratch memory.
library: libops.so
ops:
  tile:
    inputs: {x: "float32[N]"}
    outputs: {y: "float32[?, N]"}
    attrs: {extra: int = 0}
    infer: tile_infer
    check: tile_check
  reshape:
    inputs:
      x: float32[*]
      shape: {type: "int64[R]", values: true}
    outputs:
      y: float32
    infer: reshape_infer
  chunks:
    inputs:
      x: float32[N]
      sizes: {type: "int64[C]", values: true}
    outputs:
      parts: {type: "float32[?]", list: true, count: C}
    infer: chunks_infer
  misinfer:
    inputs: {x: "float32[N]"}
    outputs: {y: "float32[?, N]"}
    attrs: {how: str}
    infer: misinfer_infer
  root:
    inputs:
      x: {type: "float32[]", values: true}
    outputs:
      y: float32[]
    check: root_check
    args: ptr x
    returns: float y
  tally:
    outputs: {count: "int64[]"}
    attrs: {what: str}
  table:
    types: {T: [float32, int64]}
    inputs: {x: "T[]"}
    outputs: {y: "int64[2]"}
    attrs: &state_attrs {start: int = 0, more: "list[int] = []"}
    create: counter_create
    destroy: counter_destroy
  counter:
    function: table
    types: {T: [float32, int64]}
    inputs: {x: "T[]"}
    outputs: {y: "int64[2]"}
    attrs: *state_attrs
    create: counter_create
    destroy: counter_destroy
    stateful: true
  workspace:
    inputs: {x: "float32[N]"}
    outputs: {size: "int64[]"}
    attrs: {each: int = 4}
    scratch: N * each
    check: workspace_check
  take_after:
    inputs:
      x: {type: "any[*]", strided: true}
    outputs:
      y: any[*]
    attrs: {how: str}
    infer: take_after_infer
  nothing_of:
    inputs: {x: "float32[N]"}
    outputs: {y: float32}
    infer: nothing_of_infer
