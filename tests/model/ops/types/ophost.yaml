# Ops that are compiled for each set of dtypes and ranks, and tell what their macros were.
sources: [ops.c]
ops:
  widths:
    specialize: types
    types: {T: [int32, int64]}
    inputs:
      x: any[*]
      index: T[*]
      extra: {type: "any[*]", optional: true}
    outputs: {seen: "int64[6]"}
  second:
    specialize: types
    inputs:
      a: {type: "any[*]", mutable: true}
      b: any[*B]
    outputs: {y: "dtype(b)[*B]"}
