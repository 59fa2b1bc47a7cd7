# yaml-language-server: $schema=@PREFIX@/share/ophost/ophost.schema.json
sources: [op.c, op.cu]
ops:
  my_op:
    doc: Multiplies every element by a factor.
    function: run_my_op
    types:
      T: [float32]
    inputs:
      x: T[...]
    outputs:
      y: T[...]
    attrs:
      factor: float = 2.0
    devices:
      cpu: {}
      cuda:
        function: run_my_op_kernel
        args: ptr x, ptr y, float factor, int64 size(x)
        grid: size(x)
    # A version serves only once it has passed these.
    examples:
      - inputs: {x: [[1, 2], [3, 4]]}
        attrs: {factor: 10}
        outputs: {y: [[10, 20], [30, 40]]}
