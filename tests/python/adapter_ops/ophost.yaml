# Schemas that are hard to spell in Python.
sources: [ops.c]
ops:
  scale:
    doc: Multiplies by a factor.
    types:
      T: [float32, float64]
    inputs:
      x: T[N]
      bias: {type: "T[N]", optional: true}
    outputs:
      y: T[N]
    attrs:
      factor: float = 2
  class:
    function: keywords
    doc: "\"\"\"\nraise SystemExit('ran')\n# mypy: ignore-errors\n\\N{x} \\x {y} %s \t\r\e[2J \u202e \u2028 größe 😀 \"\\"
    inputs:
      in: int64[]
      host: {type: "int64[]", optional: true}
      out: int64[]
    outputs:
      def: int64[8]
    attrs:
      lambda: int = 4
      lambda_: int = 5
      _op: int = 6
      None: int = 7
      self: int
  list:
    function: defaults
    outputs:
      text: uint8[256]
    attrs:
      flag: bool = true
      count: int = -9223372036854775808
      tiny: float = 5e-324
      limit: float = -inf
      str: "str = '\" + __import__(\"os\").abort() + \"\\\n😀'"
      flags: list[bool] = [false]
      pads: list[int] = [1, -2]
      weights: list[float] = [1, 0.1, inf]
      names: list[str] = [a, 'b "c']
      blocks: list[list[int]] = [[1], []]
  _swap:
    function: swap
    inputs:
      parts: {type: "float32[N]", list: true}
      total: {type: "float32[N]", mutable: true}
    outputs:
      reversed: {type: "float32[N]", list: true}
      same: {inplace: total}
      count: {type: "int64[]", optional: true}
  measure:
    inputs:
      words: bytes[N]
      lengths: {type: "int64[N]", mutable: true}
