sources: [ops.c]
ops:
  nothing:
    inputs:
      a: float32[N]
      b: float32[N]
    outputs:
      c: float32[N]
  obey:
    inputs:
      order: int64[]
    outputs:
      echo: int64[]
