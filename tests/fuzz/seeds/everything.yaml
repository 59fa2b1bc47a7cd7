version: 1.4.0
code: "void f(void) {}"
flags: -DA=1 "-DB=a b"
constants: {BLOCK: 64, FAST: true}
ops:
  one: &one
    types: {T: [float32, int64]}
    inputs:
      x: T[*A, N@axis, *B]
      w: {type: "T[N]", optional: true}
    outputs:
      y: T[*A, (N + pad) // 2, *B]
      z: float32[broadcast(x, x)]
      s: int32[]
    attrs: {axis: int = -1, pad: int = 1, scale: float = 0.5, on: bool = true, name: str = word}
    function: f
    args: ptr x, shape y, int max(N, 3) % 2, ref float scale * 2, size_t size(x), str name, null
    returns: int s
  two: *one
