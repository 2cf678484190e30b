// A layer of an RBM's units in one launch: product, bias, logistic and sampling. As in svm.cu,
// threads share nothing, and each sums in one order wherever it sits.
//
// Macros: THREADS of a block, and COLUMNS, how many of them lie side by side.

// The output function of SplitMix64 (Steele, Lea and Flood), at a position of a key's sequence.
__device__ __forceinline__ unsigned long long mixed(unsigned long long key, unsigned long long at)
{
    unsigned long long bits = key + (at + 1) * 0x9E3779B97F4A7C15ull;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBull;
    return bits ^ (bits >> 31);
}

// A unit's state, given its expected value. A replayed launch has the same key, but a later clock.
__device__ __forceinline__ float drawn(
    float expected, int binary, unsigned long long key, unsigned long long clock, long long unit)
{
    const unsigned long long bits = mixed(mixed(key, clock), unit);
    const float uniform = (unsigned)(bits >> 40) * (1.0f / (1 << 24));  // from 0 to below 1
    if (binary) return uniform < expected ? 1.0f : 0.0f;
    const float angle = (unsigned)(bits & 0xFFFFFF) * (2.0f / (1 << 24));
    return expected + sqrtf(-2.0f * logf(1.0f - uniform)) * cospif(angle);
}

// out (rows, columns) from left (rows, depth) @ right (depth, columns) + bias. The bias's strides
// broadcast it, and it may be `out` itself. A key of 0 asks for expected values.
extern "C" __global__ void __launch_bounds__(THREADS, 4) rbm_layer(
    const float* __restrict__ left, const float* __restrict__ right,
    int rows, int depth, int columns,
    const float* bias, int bias_row_stride, int bias_column_stride,
    int binary, unsigned long long key, const unsigned long long* __restrict__ clock, float* out)
{
    // A block spans several rows, so its warps find each other's part of `right` in the cache.
    const int column = blockIdx.x * COLUMNS + threadIdx.x % COLUMNS;
    const int row = blockIdx.y * (THREADS / COLUMNS) + threadIdx.x / COLUMNS;
    if (row >= rows || column >= columns) return;
    left += (long long)row * depth;
    right += column;

    // A small batch leaves too few threads to hide a load's delay, so each has many under way.
    // The launch bounds leave it the registers for that.
    constexpr int AHEAD = 32;
    float value = 0.0f;
    int k = 0;
#pragma unroll 1
    for (; k + AHEAD <= depth; k += AHEAD) {
        float loaded[AHEAD];
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) loaded[i] = right[(long long)(k + i) * columns];
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) value += left[k + i] * loaded[i];
    }
#pragma unroll 4
    for (; k < depth; ++k) value += left[k] * right[(long long)k * columns];

    value += bias[(long long)row * bias_row_stride + column * bias_column_stride];
    if (binary) value = 1.0f / (1.0f + expf(-value));
    const long long unit = (long long)row * columns + column;
    out[unit] = key ? drawn(value, binary, key, *clock, unit) : value;
}

extern "C" __global__ void __launch_bounds__(THREADS) rbm_sample(
    const float* __restrict__ expected, long long count,
    int binary, unsigned long long key, const unsigned long long* __restrict__ clock,
    float* __restrict__ out)
{
    const long long unit = (long long)blockIdx.x * THREADS + threadIdx.x;
    if (unit < count) out[unit] = drawn(expected[unit], binary, key, *clock, unit);
}
