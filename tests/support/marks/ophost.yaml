# Each form adds a number of its own, so a result shows where it was computed:
# 10 on the CPU, 20 and the GPU's number on CUDA, and 40 on OpenCL.
link: [dl]
ops:
  mark:
    doc: Adds the device's mark.
    inputs:
      x: int32[N]
    outputs:
      y: int32[N]
    devices:
      cpu: {sources: [cpu.c]}
      cuda: {function: mark_cuda, sources: [cuda.c]}
      opencl: &opencl
        function: mark_cl
        sources: [mark.cl]
        args: ptr x, ptr y, int64 N
        grid: N
  mark_cuda:
    inputs:
      x: int32[N]
    outputs:
      y: int32[N]
    devices:
      cuda: {sources: [cuda.c]}
  mark_opencl:
    inputs:
      x: int32[N]
    outputs:
      y: int32[N]
    devices:
      opencl: *opencl
