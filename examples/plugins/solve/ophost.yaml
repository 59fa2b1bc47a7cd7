# A Fortran routine with no glue code. On Debian the library is in liblapack3.
library: liblapack.so.3
ops:
  solve:
    doc: Solves a x = b, and writes x over b. A singular matrix fails the call.
    function: sgesv_
    inputs:
      # LAPACK reads by columns, and leaves its factors in a, so it gets a copy.
      a:
        type: float32[N, N]
        order: F
        clobber: true
      b:
        type: float32[N, K]
        order: F
        mutable: true
    outputs:
      x: {inplace: b}
      info: int32[]
    scratch: 4 * N  # the pivots
    # Fortran takes every scalar by address, and wants column lengths of at least 1.
    args: >-
      ref int N, ref int K, ptr a, ref int max(N, 1), scratch, ptr b, ref int max(N, 1), ptr info
    status: info
    examples:
      - inputs: {a: [[2, 1], [0, 4]], b: [[4, 5], [8, 4]]}
        outputs: {x: [[1, 2], [2, 1]]}
