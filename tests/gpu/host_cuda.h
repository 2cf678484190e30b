// Enough of CUDA for a host compiler to run kernels whose threads share nothing, one by one.

#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct Index { unsigned x, y; };
static thread_local Index blockIdx, threadIdx, gridDim;

#define exp2f __builtin_exp2f
#define expf __builtin_expf
#define logf __builtin_logf
#define sqrtf __builtin_sqrtf
inline float cospif(float x) { return __builtin_cos(3.141592653589793 * x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __fmul_rn(float a, float b) { return a * b; }
inline int min(int a, int b) { return a < b ? a : b; }

// Lets Python read the kernel's parameter types, which CUDA itself would not check.
template <class... Parameters> const char* describe(void (*)(Parameters...))
{
    return __PRETTY_FUNCTION__;
}

// As in cuLaunchKernel, each argument is a pointer to the parameter's bytes.
template <class... Parameters, std::size_t... I>
void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<I...>)
{
    kernel(*static_cast<Parameters*>(arguments[I])...);
}

template <class... Parameters>
void run(void (*kernel)(Parameters...), void** arguments, Index grid, unsigned threads)
{
    gridDim = grid;
    for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y)
        for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x)
            for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x)
                call(kernel, arguments, std::index_sequence_for<Parameters...>());
}

#define EXPORT(kernel)                                                                  \
    extern "C" const char* signature() { return describe(kernel); }                     \
    extern "C" void launch(void** arguments, unsigned x, unsigned y, unsigned threads)  \
    {                                                                                   \
        run(kernel, arguments, {x, y}, threads);                                        \
    }
