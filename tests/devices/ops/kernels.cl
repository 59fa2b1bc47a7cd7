#define KERNEL __kernel
#define GLOBAL __global
#define ITEM(name, number) (long)get_global_id(number)
#define TEAM (long)get_local_size(0)
#define SHARED_PARAMETER , __local int *shared
#define MEET() barrier(CLK_LOCAL_MEM_FENCE)
#define ADD atomic_add

#include "kernels.h"
