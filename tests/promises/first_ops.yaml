# Its copy is also the data file.
library: libfirst_ops.so
data: [data.txt]
ops:
  report:
    types: {T: [float32]}
    inputs:
      x: T[2, 3]
      gap: {type: "T[]", optional: true}
      parts: {type: "int64[]", list: true}
      words: bytes[N]
    outputs:
      text: {type: "bytes[]", capacity: 400}
      squares: int64[K <= 9]
      row: int64[?]
    attrs:
      flag: bool = true
      count: int = 4
      scale: float = 0.5
      label: str = old
      sizes: list[int] = [7, 8]
      grid: list[list[int]] = [[1], [2, 3]]
    scratch: 96
    create: report_new
    destroy: report_free
    infer: report_infer
  refuse:
    inputs: {x: "int64[]"}
    outputs: {y: "int64[]"}
