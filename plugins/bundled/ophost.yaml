# The ops that every daemon has. They are built ahead, so they need no compiler.
library: libophost_bundled.so
ops:
  softmax:
    doc: Turns each row into probabilities, along any axis, as ONNX's Softmax does.
    function: oph_softmax
    devices: {cpu: {}, cuda: {function: oph_softmax_cuda}}
    reentrant: true
    types: &floats
      T: [float32, float16, bfloat16, float64]
    inputs:
      x: T[*A, N@axis, *B]
    outputs:
      y: T[*A, N, *B]
    attrs:
      axis: int = -1

  layer_norm:
    doc: Gives the dimensions from axis on mean 0 and variance 1, then scales and shifts them.
    function: oph_layer_norm
    devices: {cpu: {}, cuda: {function: oph_layer_norm_cuda}}
    reentrant: true
    types: *floats
    inputs:
      x: T[*A, N@axis, *B]
      scale: T[N, *B]
      bias:
        type: T[N, *B]
        optional: true
    outputs:
      y: T[*A, N, *B]
    attrs:
      axis: int = -1
      epsilon: float = 1e-5

  rms_norm:
    doc: Divides the dimensions from axis on by their root mean square, then scales them.
    function: oph_rms_norm
    devices: {cpu: {}, cuda: {function: oph_rms_norm_cuda}}
    reentrant: true
    types: *floats
    inputs:
      x: T[*A, N@axis, *B]
      scale: T[N, *B]
    outputs:
      y: T[*A, N, *B]
    attrs:
      axis: int = -1
      epsilon: float = 1e-5

  bias_gelu:
    doc: Adds a bias to each row and applies GELU in its erf form.
    function: oph_bias_gelu
    devices: {cpu: {}, cuda: {function: oph_bias_gelu_cuda}}
    reentrant: true
    types: *floats
    inputs:
      x: T[..., D]
      bias: T[D]
    outputs:
      y: T[..., D]

  mean_pool:
    doc: Averages each sentence's tokens under its attention mask, as sentence-transformers does.
    function: oph_mean_pool
    reentrant: true
    types: *floats
    inputs:
      hidden: T[B, S, D]
      mask: int64[B, S]
    outputs:
      pooled: T[B, D]
    attrs:
      normalize: bool = true

  top_k:
    doc: The k largest or smallest elements along an axis, the best first, as ONNX's TopK gives.
    function: oph_top_k
    reentrant: true
    types:
      T: [float32, float16, bfloat16, float64, int32, int64]
    inputs:
      x: T[*A, N@axis, *B]
    outputs:
      values: T[*A, k, *B]
      indices: int64[*A, k, *B]
    attrs:
      k: int
      axis: int = -1
      largest: bool = true
    requires: 0 <= k <= N

  nms:
    doc: >-
      Keeps the best boxes that overlap no better one, as ONNX's NonMaxSuppression does. Each row of
      the result is a batch, a class and a box.
    function: oph_nms
    reentrant: true
    inputs:
      boxes: float32[B, N, 4]
      scores: float32[B, C, N]
    outputs:
      selected: int64[K <= B * C * min(max(max_output_boxes_per_class, 0), N), 3]
    attrs:
      max_output_boxes_per_class: int
      iou_threshold: float
      score_threshold: float
      center_point_box: int = 0
    requires:
      - 0 <= iou_threshold <= 1
      - center_point_box in (0, 1)

  resize_normalize:
    doc: Resizes an image bilinearly, puts its channels first, and gives (pixel / 255 - mean) / std.
    function: oph_resize_normalize
    reentrant: true
    inputs:
      image: uint8[H, W, C]
    outputs:
      y: float32[C, height, width]
    attrs:
      height: int
      width: int
      mean: list[float]
      std: list[float]
    requires:
      - H > 0 and W > 0
      - height >= 0 and width >= 0
      - len(mean) in (1, C)
      - len(std) in (1, C)
