/* Finds the PTX in what cuModuleLoadData is given. */
#ifndef STANDIN_IMAGE_H
#define STANDIN_IMAGE_H

#include "common.h"

/* The text is borrowed from the image, and need not end in a NUL. */
oph_cu_result image_find_ptx(const void *image, int arch, const char **out_text,
                             size_t *out_length);

#endif
