# Bytes in, and an image whose size the bytes decide. On Debian the library is in libturbojpeg0-dev.
sources: [jpeg.c]
pkg_config: [libturbojpeg]
ops:
  decode_jpeg:
    doc: Decodes one JPEG file to RGB. A damaged file is refused, and EXIF's orientation is ignored.
    reentrant: true
    inputs:
      file:
        type: bytes[]
        values: true
    outputs:
      image: uint8[?, ?, 3]
    attrs:
      # A header of a few bytes can ask for 12 GB.
      max_pixels: int = 100000000
    infer: read_size
    examples:
      - name: two grey pixels
        inputs:
          file:
            base64: >-
              /9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB
              AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQH/wAALCAABAAIBAREA/8QAFAABAAAAAAAA
              AAAAAAAAAAAACv/EABQQAQAAAAAAAAAAAAAAAAAAAAD/2gAIAQEAAD8ASA//2Q==
        outputs: {image: {shape: [1, 2, 3], values: 200}}
