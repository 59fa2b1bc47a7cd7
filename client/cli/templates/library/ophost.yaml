# yaml-language-server: $schema=@PREFIX@/share/ophost/ophost.schema.json
# A library that is built already: a soname, or a .so file in this folder.
library: libz.so.1
ops:
  my_op:
    doc: The CRC-32 of a tensor's bytes.
    inputs:
      x: any[...]
    outputs:
      checksum: uint64[]
    # unsigned long crc32(unsigned long start, const unsigned char *bytes, unsigned size)
    function: crc32
    args: uint64 0, ptr x, uint32 nbytes(x)
    returns: uint64 checksum
    # A version serves only once it has passed these.
    examples:
      - inputs: {x: {dtype: uint8, values: [49, 50, 51, 52, 53, 54, 55, 56, 57]}}
        outputs: {checksum: 3421780262}
