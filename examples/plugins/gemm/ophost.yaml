# OpenBLAS's matrix product with no glue code: `args` spells out the call. On Debian the library is
# in libopenblas0-pthread.
library: libopenblas.so.0
ops:
  gemm:
    doc: The matrix product of a and b, times alpha.
    function: cblas_sgemm
    inputs:
      a: float32[M, K]
      b: float32[K, N]
    outputs:
      c: float32[M, N]
    attrs:
      alpha: float = 1
    # 101 is CblasRowMajor and 111 is CblasNoTrans. BLAS wants row lengths of at least 1, even for
    # an empty matrix.
    args: >-
      int 101, int 111, int 111, int M, int N, int K,
      float alpha, ptr a, int max(K, 1), ptr b, int max(N, 1),
      float 0, ptr c, int max(N, 1)
    returns: void
    examples:
      - inputs: {a: [[1, 2], [3, 4]], b: [[1], [10]]}
        outputs: {c: [[21], [43]]}
