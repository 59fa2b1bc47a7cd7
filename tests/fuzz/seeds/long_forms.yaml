library: libm.so.6
group: vision
ops:
  lists:
    doc: "Ends */ and starts /* a comment ??/\nover two lines."
    types: {T: [float32, int4]}
    inputs:
      xs: {type: "T[*A, N@axis, *B]", list: true}
      text: {type: "bytes[M]", optional: true, values: true}
    outputs:
      y: {type: "T[*A, sum(N)@axis, *B]", init: 0}
      parts: {type: "[sizes[i], pairs[0][-1]]", list: true, count: len(sizes)}
      kept: int64[K <= size(xs), 2]
      words: {type: "bytes[K]", capacity: 2 * nbytes(xs), optional: true}
    attrs:
      axis: int = 0
      sizes: list[int] = [1, 2]
      pairs: list[list[int]] = [[1, 2], []]
      names: list[str] = [a, "b c"]
      mode: str = near
      scales: list[float] = [0.5]
    requires:
      - 0 <= sum(sizes) < 9 and not len(xs) == 0 or rank(text) > 1
      - mode in ("near", 'far') and scales[0] / 2 != 1
    infer: shapes
    check: look
  writes:
    inputs:
      a: {type: "float32[N, N]", order: F, clobber: true}
      b: {type: "float32[*]", strided: true, mutable: true, format: NHWC}
    outputs: {x: {inplace: b}, like: , info: "int32[]"}
    attrs: {pads: "list[int] = [1]"}
    scratch: ceil_div(N, 4) * 64
    create: make
    destroy: drop
    stateful: true
    args: ref int N, ptr a, strides b, ptr pads, scratch, state, stream, context, ptr info
    status: info
