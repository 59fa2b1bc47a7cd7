# Each bound op is one stream, and remembers it from call to call. If that memory is lost, as in a
# crash or a reload, the next call says so with StateLost.
sources: [filter.c]
ops:
  stream_filter:
    doc: >-
      Filters the next samples of a stream:
      a[0] y[n] = b[0] x[n] + b[1] x[n-1] + ... - a[1] y[n-1] - ...
    inputs:
      x: float32[N]
    outputs:
      y: float32[N]
    attrs:
      b: list[float]
      a: list[float] = [1]
    requires: [len(b) > 0, len(a) > 0]
    stateful: true
    create: delays_new
    destroy: delays_free
    examples:
      - inputs: {x: [1, 0, 0]}
        attrs: {b: [1], a: [1, -0.5]}
        outputs: {y: [1, 0.5, 0.25]}
