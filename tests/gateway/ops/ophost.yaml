# `hold` counts its runs in flags[0], and returns that count once flags[1] is set.
code: |
  #include <ophost/op.h>
  #include <stdatomic.h>
  #include <unistd.h>

  int hold(oph_context *ctx, const oph_tensor *flags, oph_tensor *run)
  {
      _Atomic int32_t *flag = flags->data;
      *(int32_t *)run->data = ++flag[0];
      while (!flag[1])
          usleep(500);
      return 0;
  }
ops:
  hold:
    inputs: {flags: "int32[2]"}
    outputs: {run: "int32[]"}
