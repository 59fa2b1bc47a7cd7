/* Tensors that catch a stray access, and numbers to fill them with. */
#ifndef GUARDED_H
#define GUARDED_H

#include <ophost/ophost.h>

#include "support/test.h"

/* The same sequence in every run. */
float uniform(double low, double high);

/* It ends where a page that cannot be touched begins, and has guard bytes before it. */
void *guarded_new(size_t size);
void guarded_free(void *data, size_t size);
/* Borrows shape. */
oph_tensor guarded_tensor(oph_dtype dtype, int32_t ndim, const int64_t *shape);
void guarded_tensor_free(const oph_tensor *tensor);

/* For the floats, int32 and int64. */
double element_get(oph_dtype dtype, const void *data, int64_t index);
void element_set(oph_dtype dtype, void *data, int64_t index, double value);

#endif
