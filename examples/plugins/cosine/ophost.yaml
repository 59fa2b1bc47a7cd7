sources: [cosine.c]
link: [m]
flags: [-fopenmp-simd]
ops:
  cosine_scores:
    doc: The cosine similarity of each row of a with each row of b. A row of zeros scores 0.
    reentrant: true
    inputs:
      a: float32[M, D]
      b: float32[N, D]
    outputs:
      scores: float32[M, N]
