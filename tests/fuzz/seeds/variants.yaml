code: "void f(void) {}"
targets: {x86-64-v3: {flags: -O2}, znver3: {constants: {TAPS: [1, 2]}}}
ops:
  table:
    inputs: {x: "any[N, ...]", index: {type: "int64[]", optional: true}}
    outputs: {y: any}
    signatures:
      - {x: float8_e4m3fn, y: bfloat16}
      - {x: uint8 NHWC}
      - {x: uint8 NHWC, y: complex64 NCHW}
    function: {float8_e4m3fn: f, uint8: g}
    specialize: shapes
    constants: {BLOCK: 8}
    targets: {x86-64-v4: {constants: {BLOCK: 16}}}
  flat: {abi: flat, outputs: {out: float32}}
  aot: {abi: mindspore, inputs: {x: "any[*]"}, outputs: {y: }}
  boxed: {abi: tvm-ffi, inputs: {x: "int8[N]"}, args: "tensor x, int N, null"}
