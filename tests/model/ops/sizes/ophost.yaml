# Ops that decide their outputs' sizes, well or badly.
library: libops.so
ops:
  positives:
    inputs:
      x: float32[N]
    outputs:
      values: float32[K <= N]
      pairs: int64[2, K]
  grid:
    inputs:
      sizes: int64[2]
    outputs:
      y: float32[H <= most, W <= most]
    attrs: {most: int = 4}
  misbehave:
    inputs:
      x: float32[N]
    outputs:
      y: float32[K <= N]
      fixed: float32[N]
    attrs: {how: str, k: int = 0}
  repeat_each:
    inputs:
      texts: bytes[...]
    outputs:
      repeated: bytes[...]
    attrs: {times: int = 2}
  repeat_within:
    function: repeat_each
    inputs:
      texts: bytes[...]
    outputs:
      repeated: {type: "bytes[...]", capacity: 8}
    attrs: {times: int = 2}
  words:
    inputs:
      text: bytes[]
    outputs:
      found: bytes[K <= nbytes(text)]
    attrs: {count_first: bool = true}
  lengths:
    inputs:
      lists: {type: "bytes[N]", list: true}
    outputs:
      sizes: int64[sum(N)]
  miswrite:
    inputs:
      offsets: int64[N]
    outputs:
      texts: {type: "bytes[N - 1]", capacity: 8}
    attrs: {how: str = offsets}
  pick:
    inputs: {x: "float32[N]"}
    outputs:
      some: {type: "float32[K <= N]", optional: true}
      others: {type: "float32[M <= N]", optional: true}
      one_more: {type: "float32[size(others) + 1]", optional: true}
  claim:
    outputs: {y: "uint8[K <= size]"}
    attrs: {size: int}
