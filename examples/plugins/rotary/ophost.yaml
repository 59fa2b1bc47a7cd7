# q and k are slices of one qkv tensor. When that is in shared memory, nothing is copied.
sources: [rotary.c]
ops:
  rotary:
    doc: >-
      Rotary position embedding of N tokens, in place. Element i of a head turns with element
      i + D / 2, as in Llama. k may have fewer heads than q.
    reentrant: true
    types:
      T: [float32, float64]
    inputs:
      q:
        type: T[N, Q_HEADS, D]
        mutable: true
        strided: true
      k:
        type: T[N, K_HEADS, D]
        mutable: true
        strided: true
      positions: int64[N]
    outputs:
      new_q: {inplace: q}
      new_k: {inplace: k}
    attrs:
      base: float = 10000
    requires: [D % 2 == 0, base > 0]
    examples:
      - inputs: {q: [[[1, 0]]], k: [[[0, 1]]], positions: [1]}
        outputs: {new_q: [[[0.540302, 0.841471]]], new_k: [[[-0.841471, 0.540302]]]}
