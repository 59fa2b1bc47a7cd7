/* Runs an expression on the device and another on the host, and compares them. */
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <limits>
#include <vector>

static void (*report)(const char *);
static void check();

extern "C" void check_all(void (*on_failure)(const char *))
{
    report = on_failure;
    check();
}

#define EXPECT(condition) ((condition) ? (void)0 : report(#condition))

/* An array with a copy on the device. */
template <class T> struct array : std::vector<T> {
    T *device;

    array(std::vector<T> values) : std::vector<T>(values)
    {
        EXPECT(!cudaMalloc(&device, bytes()));
        EXPECT(!cudaMemcpy(device, this->data(), bytes(), cudaMemcpyHostToDevice));
    }
    array(size_t count) : array(std::vector<T>(count))
    {
    }
    ~array()
    {
        cudaFree(device);
    }
    size_t bytes() const
    {
        return this->size() * sizeof(T);
    }
    void fetch()
    {
        EXPECT(!cudaGetLastError());
        EXPECT(!cudaMemcpy(this->data(), device, bytes(), cudaMemcpyDefault));
    }
};

enum {
    SAMPLES = 4000
};

/* Every triple of the edge cases, and then values of many sizes. */
template <class T> std::vector<T> samples(int operand)
{
    using limits = std::numeric_limits<T>;
    const T edges[] = {0,
                       T(-0.0),
                       1,
                       T(-1),
                       T(2.5),
                       limits::max(),
                       T(65520.0),
                       limits::lowest(),
                       limits::denorm_min(),
                       limits::infinity(),
                       limits::quiet_NaN()};
    std::vector<T> values;
    for (int i = 0; i < 11 * 11 * 11; i++)
        values.push_back(edges[i / (operand == 0 ? 1 : operand == 1 ? 11 : 121) % 11]);
    for (uint64_t state = operand + 1; values.size() < SAMPLES;) {
        state = state * 6364136223846793005 + 1442695040888963407;
        int64_t bits = int64_t(state ^ state >> 29);
        int scale = state >> 40 & 63;
        values.push_back(limits::is_integer ? T(bits >> scale)
                                            : T(std::ldexp(double(bits), scale * 3 / 4 - 90)));
    }
    return values;
}

template <class T, class R, class F> __global__ void apply(T *a, T *b, T *c, R *out, F formula)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < SAMPLES)
        out[i] = formula(a[i], b[i], c[i]);
}

template <class R> bool agree(R got, R wanted, double tolerance)
{
    if (got != got || wanted != wanted)
        return got != got && wanted != wanted;
    if (!tolerance)
        return !memcmp(&got, &wanted, sizeof got);
    return got == wanted ||
           std::fabs(double(got) - wanted) <= tolerance * (1e-3 + std::fabs(wanted));
}

template <class T, class R, class F, class G>
void compare(const char *text, double tolerance, F on_device, G on_host)
{
    array<T> a(samples<T>(0)), b(samples<T>(1)), c(samples<T>(2));
    array<R> out(SAMPLES);
    apply<<<SAMPLES / 96 + 1, 96>>>(a.device, b.device, c.device, out.device, on_device);
    out.fetch();
    for (int i = 0; i < SAMPLES; i++) {
        R wanted = on_host(a[i], b[i], c[i]);
        if (agree(out[i], wanted, tolerance))
            continue;
        char message[512];
        snprintf(message, sizeof message, "%s of %.20Lg, %.20Lg, %.20Lg gave %.20Lg, not %.20Lg",
                 text, (long double)a[i], (long double)b[i], (long double)c[i], (long double)out[i],
                 (long double)wanted);
        report(message);
    }
}

/* The expressions take a, b and c of type T, and give an R. */
#define NEAR(T, R, tolerance, on_device, on_host)                                                  \
    compare<T, R>(                                                                                 \
        #on_device, tolerance, [] __device__(T a, T b, T c) -> R { return on_device; },            \
        [](T a, T b, T c) -> R { return on_host; })
#define EQUAL(T, R, on_device, on_host) NEAR(T, R, 0, on_device, on_host)
#define SAME(T, R, expression) EQUAL(T, R, expression, expression)
