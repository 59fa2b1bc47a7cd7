# yaml-language-server: $schema=@PREFIX@/share/ophost/ophost.schema.json
sources: [op.py]
ops:
  my_op:
    # A version serves only once it has passed these.
    examples:
      - inputs: {x: [[1.0, 2.0], [3.0, 4.0]]}
        attrs: {factor: 10}
        outputs: {y: [[10, 20], [30, 40]]}
