/* AddressSanitizer in a worker that was built without it. Without its library, these do nothing. */
#ifndef OPH_WORKER_SANITIZER_H
#define OPH_WORKER_SANITIZER_H

#include "protocol/base.h"

#define OPH_PLACE_SIZE 512

/* The library must be loaded before all others, so the first time this starts the program over. */
void oph_sanitizer_start(const char *library, char **argv);
/* ", in FUNCTION at FILE:LINE", or "" where that is not known. */
void oph_sanitizer_place(void *code, char out_place[OPH_PLACE_SIZE]);
/* At the same point of each call. Ends the worker once the heap has grown with too many in a row
 * that count. */
void oph_sanitizer_look_for_leak(bool counts);

#endif
