# Every op has a form for each device, and the CPU's gives the right answer.
ops:
  affine:
    types: {T: [float32, int16]}
    inputs: {x: "T[*A]", bias: {type: "T[*A]", optional: true}}
    outputs: {y: "T[*A]"}
    attrs: {factor: int = 3}
    devices:
      cpu: &cpu {sources: cpu.c}
      cuda: &affine
        sources: &kernels [kernels.cu, kernels.cl]
        args: ptr x, ptr bias, ptr y, int16 factor, int64 size(x)
        grid: size(x)
      opencl: *affine

  transpose:
    inputs: {x: "int32[B, R, C]"}
    outputs: {y: "int32[B, C, R]"}
    devices:
      cpu: *cpu
      cuda: &transpose
        sources: *kernels
        args: ptr x, ptr y, int B, int R, int C
        grid: [C, R, B]
        block: [8, 4]
      opencl: *transpose

  row_sums:
    inputs: {x: "int32[R, C]"}
    outputs: {y: "int32[R]"}
    attrs: {team: int = 32, bytes: int = 128}
    devices:
      cpu: *cpu
      cuda: &row_sums
        sources: *kernels
        args: ptr x, ptr y, int C
        grid: R * team
        block: team
        shared_bytes: bytes
      opencl: *row_sums

  tally:
    inputs: {x: "int32[N]", total: {type: "int32[N]", mutable: true}}
    outputs: {counts: {type: "int32[5]", init: 1000}}
    devices:
      cpu: *cpu
      cuda: &tally
        sources: *kernels
        args: ptr x, ptr total, ptr counts, int N
        grid: N
      opencl: *tally

  # A host function, with a list, scratch, and a dimension that it sets.
  mirror:
    inputs: {parts: {type: "int32[N]", list: true}}
    outputs: {y: "int32[K <= N]"}
    attrs: {keep: int, spare: int = 0}
    scratch: 4 * N + spare
    devices:
      cpu: *cpu
      cuda: &cuda_host {sources: host_cuda.cu, link: cudart}
      opencl: &opencl_host {sources: [host_opencl.c, kernels.cl]}

  # Its result is the last of `rounds` steps, and so comes late.
  late:
    reentrant: true
    inputs: {x: "int32[N]"}
    outputs: {y: "int32[1]"}
    attrs: {rounds: int = 0}
    devices:
      cpu: *cpu
      cuda: &late
        sources: *kernels
        function: step_last
        args: ptr x, ptr y, int N, int64 rounds
        grid: 1
      opencl: *late

  # The same, on a stream of its own.
  aside:
    sync: device
    inputs: {x: "int32[N]"}
    outputs: {y: {type: "int32[1]", init: 5}}
    attrs: {rounds: int = 0}
    devices: {cpu: *cpu, cuda: *cuda_host, opencl: *opencl_host}

  # Gives what the host function returns, and fails unless `status` is 0 on the device.
  outcome:
    inputs: {x: "int32[1]"}
    outputs: {code: "int32[]", half: "float64[]"}
    devices:
      cpu: &outcome
        sources: cpu.c
        args: stream, ptr x, ptr code, int64 size(x)
        returns: double half
        status: code
      cuda: {<<: [*cuda_host, *outcome]}
      opencl: {<<: [*opencl_host, *outcome]}

  # Writes to y[x[0] * 2^30], after waiting for as long as x[1] is not 0.
  reckless:
    inputs: {x: "int32[2]"}
    outputs: {y: "int32[1]"}
    devices:
      cuda: &reckless {sources: *kernels, args: "ptr x, ptr y", grid: 1}
      opencl: *reckless

  # One host function for both devices: the cells that a launch reaches, through `rounds` buffers.
  cover:
    reentrant: true
    outputs: {y: "int32[rows, columns]"}
    attrs: {rows: int, columns: int, rounds: int = 1, spare: int = 0, kernel: str = mark_cells}
    sources: portable.c
    devices:
      cpu: {}
      cuda: {program: kernels.cu}
      opencl: {program: kernels.cl}
  on_cpu:
    sources: cpu.c
    inputs: {x: "int32[N]"}
    outputs: {y: "int32[N]"}
