# Ops that are compiled for each combination, mode or shape, and tell what their macros were.
sources: [ops.c]
ops:
  formats:
    inputs:
      x: any[*]
      index: {type: "any[]", optional: true}
    outputs:
      y: any
      text: bytes[]
    signatures:
      - {x: float32, index: int32, y: float32}
      - {x: float32 NHWC, index: int32, y: float32 NHWC}
      - {x: uint8 NCHW, index: int64, y: float32 NCHW}
      - {x: uint8 NHWC, index: int64, y: float32 NCHW}
      - {x: uint8 NHWC, index: int32, y: int64 NHWC}
  modes:
    outputs: {text: "bytes[]"}
  unrolled:
    specialize: shapes
    inputs: {x: "float32[M, N]"}
    outputs: {seen: "int64[3]"}
