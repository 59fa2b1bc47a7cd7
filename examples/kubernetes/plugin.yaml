# A plugin. Edit it and apply it again, and every pod reloads it without a restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ophost-scale
data:
  ophost.yaml: |
    version: 1.0.0
    sources: [scale.c]
    ops:
      scale:
        doc: Multiplies every element by a factor.
        inputs:
          x: float32[...]
        outputs:
          y: float32[...]
        attrs:
          factor: float = 2
  scale.c: |
    #include <ophost/op.h>

    int scale(oph_context *ctx, const oph_tensor *x, oph_tensor *y, double factor)
    {
        const float *values = x->data;
        float *results = y->data;
        for (int64_t i = 0, size = oph_size(x); i < size; i++)
            results[i] = values[i] * (float)factor;
        return 0;
    }
