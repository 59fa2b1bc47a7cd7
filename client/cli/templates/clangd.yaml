# For editors alone: what ophost gives the compiler for one variant. Add a macro for each new tensor.
CompileFlags:
  Add:
    - |-
      -I@PREFIX@/include
    - -DDTYPE_X=float
    - -DDTYPE_Y=float
---
# clangd lags behind CUDA's headers, and a plain kernel needs only these.
If:
  PathMatch: .*\.cu
CompileFlags:
  Add:
    - -nocudainc
    - -nocudalib
    - -D__global__=__attribute__((global))
    - -D__device__=__attribute__((device))
    - -D__host__=__attribute__((host))
    - -D__shared__=__attribute__((shared))
    - --include=__clang_cuda_builtin_vars.h
