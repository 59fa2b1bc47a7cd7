# The ops that the Python tests call on devices.
ops:
  axpy:
    inputs:
      x: float32[...]
      y: float32[...]
    outputs:
      z: float32[...]
    attrs:
      a: float = 1
    devices:
      cpu:
        sources: [ops.c]
        args: ptr x, ptr y, ptr z, float a, int64 size(x)
      cuda:
        sources: [kernels.cu]
        args: ptr x, ptr y, ptr z, float a, int64 size(x)
        grid: size(x)
      opencl:
        sources: [kernels.cl]
        args: ptr x, ptr y, ptr z, float a, int64 size(x)
        grid: size(x)

  bump:
    inputs:
      x: {type: "float32[...]", mutable: true}
    outputs:
      y: {inplace: x}
    devices:
      cuda:
        sources: [kernels.cu]
        args: ptr x, int64 size(x)
        grid: size(x)
      opencl:
        sources: [kernels.cl]
        args: ptr x, int64 size(x)
        grid: size(x)

  # It leaves its outputs at 0, and needs no kernel.
  blanks:
    inputs:
      xs: {type: "float32[N]", list: true}
      sizes: {type: "int64[1]", values: true, optional: true}
    outputs:
      ys: {type: "bfloat16[N]", list: true, init: 0}
    devices:
      cuda: {sources: [ops.c], function: nothing, args: int 0}
      opencl: {sources: [ops.c], function: nothing, args: int 0}

  crash:
    inputs:
      x: float32[N]
    devices:
      cuda: {sources: [ops.c], args: int 0}
      opencl: {sources: [ops.c], args: int 0}

  only_cpu:
    sources: [ops.c]
    function: nothing
    args: int 0
    inputs:
      x: float32[N]
