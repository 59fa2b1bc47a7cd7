/* Half and bfloat16. The toolkit's headers have host versions, which are the reference. */
#include "check.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define H(x) __float2half(x)
#define H2(x, y) __floats2half2_rn(x, y)
#define B(x) __float2bfloat16(x)
#define B2(x, y) __floats2bfloat162_rn(x, y)

void check_half()
{
    SAME(float, float, H(a));
    SAME(float, float, __float2half_rz(a));
    SAME(float, float, __float2half_rd(a));
    SAME(float, float, __float2half_ru(a));
    SAME(double, float, __double2half(a));
    SAME(int, float, __int2half_rn(a));
    SAME(float, int, __half2int_rz(H(a)));
    SAME(float, float, __hadd(H(a), H(b)));
    SAME(float, float, __hmul(H(a), __hneg(H(b))));
    SAME(float, float, __hmax(H(a), __habs(H(b))));
    SAME(float, int, __hlt(H(a), H(b)) + 2 * __hgeu(H(a), H(c)));
    SAME(float, float, __hsub2(H2(a, b), H2(c, a)).x);
    SAME(float, float, __hmul2(H2(a, b), H2(c, a)).y);
    SAME(float, float, __hgt2(H2(a, b), H2(c, a)).y);
    EQUAL(float, float, __hfma2(H2(c, a), H2(a, b), H2(b, c)).y,
          __double2half(double(float(H(a))) * float(H(b)) + float(H(c))));
    NEAR(float, float, 1e-3, h2exp(H2(b, a)).y, H(expf(H(a))));
    NEAR(float, float, 1e-3, __hdiv(H(a), H(b)), H(float(H(a)) / float(H(b))));
}

void check_bfloat16()
{
    SAME(float, float, B(a));
    SAME(float, float, __float2bfloat16_rz(a));
    SAME(float, float, __float2bfloat16_rd(a));
    SAME(double, float, __double2bfloat16(a));
    SAME(float, float, __hadd(B(a), B(b)));
    SAME(float, float, __hmul(B(a), B(b)));
    SAME(float, int, __hle(B(a), B(b)));
    SAME(float, float, __hsub2(B2(a, b), B2(c, a)).x);
    SAME(float, float, __hmul2(B2(a, b), B2(c, a)).y);
}

static void check()
{
    check_half();
    check_bfloat16();
}
