/* Reads the Dockerfile, so that the tests run what the image would. */
#ifndef TEST_IMAGE_H
#define TEST_IMAGE_H

#include "box.h"

#include <jansson.h>

/* The text after the first, or the last, instruction that starts so. */
const char *image_first(const char *start);
const char *image_last(const char *start);
/* The JSON list in the last such instruction. */
json_t *image_list(const char *start);

/* With the image's user and variables, and no mounts. */
struct box image_box(void);

/* The strings of one list and then those of another, which may be NULL. It ends in NULL. */
const char **join_words(const json_t *first, const json_t *second);
/* Splits at spaces and newlines. */
json_t *split_words(const char *text);

#endif
