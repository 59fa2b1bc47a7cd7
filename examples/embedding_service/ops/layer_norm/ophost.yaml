# A transformer's layer norm, with the two additions that come before it.
sources: [add_layer_norm.c]
flags: [-fopenmp-simd]
link: [m]
ops:
  add_layer_norm:
    doc: Normalises each row of x + shift + residual, then scales it and adds the bias.
    reentrant: true
    inputs:
      x: float32[..., D]
      scale: float32[D]
      bias: float32[D]
      shift:
        type: float32[D]
        optional: true
      residual:
        type: float32[..., D]
        optional: true
    outputs:
      y: float32[..., D]
    attrs:
      epsilon: float = 1e-5
