# Ops that write to their inputs, or take other layouts than the dense, row-major one.
library: libops.so
ops:
  accumulate:
    inputs:
      total: {type: "float32[...]", mutable: true}
      x: float32[...]
  accumulate_strided:
    function: accumulate
    inputs:
      total: {type: "float32[...]", mutable: true, strided: true}
      x: {type: "float32[...]", strided: true}
  accumulate_fortran:
    function: accumulate
    inputs:
      total: {type: "float32[...]", mutable: true, order: F}
      x: {type: "float32[...]", order: F}
  accumulate_in_place:
    function: accumulate
    inputs:
      total: {type: "float32[...]", mutable: true}
      x: float32[...]
    outputs:
      sum: {inplace: total}
  swap:
    inputs:
      a: {type: "float32[...]", mutable: true, strided: true}
      b: {type: "float32[...]", mutable: true, strided: true}
    outputs:
      new_b: {inplace: b}
      count: int64[]
      new_a: {inplace: a}
  drain:
    inputs:
      x: {type: "float32[...]", clobber: true}
    outputs:
      y: float32[...]
  drain_mutable:
    function: drain
    inputs:
      x: {type: "float32[...]", mutable: true}
    outputs:
      y: float32[...]
  drain_fortran:
    function: drain
    inputs:
      x: {type: "float32[...]", clobber: true, order: F}
    outputs:
      y: {type: "float32[...]", order: F}
  copy_strided:
    inputs:
      x: {type: "float32[...]", strided: true}
    outputs:
      y: {type: "float32[...]", strided: true}
  strides_seen:
    function: layout
    inputs:
      x: {type: "float32[M, N]", strided: true}
    outputs:
      strides: int64[2]
      first_two: float32[2]
  fortran_seen:
    function: layout
    inputs:
      x: {type: "float32[M, N]", order: F}
    outputs:
      strides: int64[2]
      first_two: float32[2]
  histogram:
    inputs:
      x: int64[N]
    outputs:
      counts: {type: "int64[bins]", init: 0}
      untouched: {type: "float32[bins]", init: -1.5}
      halves: {type: "float16[1]", init: 1}
      nibbles: {type: "int4[4]", init: -2}
    attrs: {bins: int}
  copy:
    function: copy_strided
    inputs: {x: "float32[...]"}
    outputs: {y: "float32[...]"}
  ones4:
    outputs: {y: {type: "int4[n]", init: 1}}
    attrs: {n: int}
    function: nothing
    args: ""
