# Carries a mark from each end of x to that end of y, so that a result can be checked at any size.
code: |
  #include <ophost/op.h>

  int ends(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
  {
      const int64_t *in = x->data, last = x->shape[0] - 1;
      int64_t *out = y->data;
      out[0] = in[0] + 1;
      out[last] = in[last] + 1;
      return 0;
  }
ops:
  ends:
    inputs: {x: "int64[N]"}
    outputs: {y: "int64[N]"}
