# The test builds ops.cc against the apache-tvm-ffi package.
library: ops.so
ops:
  axpy:
    abi: tvm-ffi
    inputs:
      x: float32[...]
      bias: {type: "float32[...]", optional: true}
    outputs:
      y: float32[...]
    attrs:
      alpha: float = 2
  show:
    abi: tvm-ffi
    inputs:
      x: any[*]
    outputs:
      text: {type: "uint8[100]", init: 0}
    attrs:
      flag: bool = true
      count: int = -5000000000
      real: float = 0.5
      word: str = longer than a small string
  fill:
    abi: tvm-ffi
    outputs:
      y: float64[size]
    attrs:
      size: int
      value: float = 1.5
    args: tensor y, int size, float value
  too_few:
    abi: tvm-ffi
    function: axpy
    inputs:
      x: float32[N]
  mistyped:
    abi: tvm-ffi
    function: fill
    outputs:
      y: float64[1]
    attrs:
      size: str = one
      value: float = 1
