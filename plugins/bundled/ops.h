/* The bundled plugin's functions, in the native form of the ops in ophost.yaml. They rely on
 * what its types and conditions say. */
#ifndef OPH_BUNDLED_OPS_H
#define OPH_BUNDLED_OPS_H

#include <ophost/op.h>

#pragma GCC visibility push(default)

int oph_softmax(oph_context *ctx, const oph_tensor *x, oph_tensor *y, int64_t axis);
int oph_layer_norm(oph_context *ctx, const oph_tensor *x, const oph_tensor *scale,
                   const oph_tensor *bias, oph_tensor *y, int64_t axis, double epsilon);
int oph_rms_norm(oph_context *ctx, const oph_tensor *x, const oph_tensor *scale, oph_tensor *y,
                 int64_t axis, double epsilon);
int oph_bias_gelu(oph_context *ctx, const oph_tensor *x, const oph_tensor *bias, oph_tensor *y);
int oph_mean_pool(oph_context *ctx, const oph_tensor *hidden, const oph_tensor *mask,
                  oph_tensor *pooled, bool normalize);
int oph_top_k(oph_context *ctx, const oph_tensor *x, oph_tensor *values, oph_tensor *indices,
              int64_t k, int64_t axis, bool largest);
int oph_nms(oph_context *ctx, const oph_tensor *boxes, const oph_tensor *scores,
            oph_tensor *selected, int64_t max_output_boxes_per_class, double iou_threshold,
            double score_threshold, int64_t center_point_box);
int oph_resize_normalize(oph_context *ctx, const oph_tensor *image, oph_tensor *y, int64_t height,
                         int64_t width, const oph_float_list *mean, const oph_float_list *std);

/* These queue their work on the call's stream. */
int oph_softmax_cuda(oph_context *ctx, const oph_tensor *x, oph_tensor *y, int64_t axis);
int oph_layer_norm_cuda(oph_context *ctx, const oph_tensor *x, const oph_tensor *scale,
                        const oph_tensor *bias, oph_tensor *y, int64_t axis, double epsilon);
int oph_rms_norm_cuda(oph_context *ctx, const oph_tensor *x, const oph_tensor *scale, oph_tensor *y,
                      int64_t axis, double epsilon);
int oph_bias_gelu_cuda(oph_context *ctx, const oph_tensor *x, const oph_tensor *bias,
                       oph_tensor *y);

#pragma GCC visibility pop

#endif
