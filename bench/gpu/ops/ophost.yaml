# The least that an op can do on a GPU and still show that it ran.
sources: [count.cu]
ops:
  count:
    inputs:
      x: int64[1]
    outputs:
      y: int64[1]
    devices:
      cuda:
        function: count
        args: ptr x, ptr y
        grid: 1
        block: 1
