# One plugin, so that the ops with no feature share a worker with those that have one.
sources: [ops.c]
ops:
  nothing_beside:
    inputs: {a: "float32[N]", b: "float32[N]"}
    outputs: {c: "float32[N]"}
  add:
    inputs: &vectors
      a: float32[...]
      b: float32[...]
    outputs: &vector
      c: float32[...]
  flat_declared:
    abi: flat
    function: add_flat
    inputs: {a: "float32[*]", b: "float32[*]"}
    outputs: {c: float32}
  flat_open:
    abi: flat
    function: add_flat
    outputs: {c: float32}
  add_list:
    inputs:
      terms: {type: "float32[...]", list: true}
    outputs: *vector
  add_inferred:
    function: add
    inputs: *vectors
    outputs: {c: "float32[*]"}
    infer: take_after_a
  add_stateful:
    inputs: *vectors
    outputs: *vector
    stateful: true
    create: make_count
