// The Gaussian kernel between many points and some centres. Coordinates are scaled so that it is
// 2^-|p - c|^2. Threads share nothing and never wait, so a point's result does not depend on its
// place, and a host compiler can run this file one thread after another.
//
// Macros: THREADS of a block, FEATURES, POINTS of a thread, PIXEL (the bands' type), WIDE (the
// type they are centred in), LIMIT (of a standardised band) and LOWEST_EXPONENT.

// All threads of a warp read the same centre, 16 bytes at a time.
struct alignas(16) Centre {
    float at[FEATURES];
    float weight;
};

__device__ __forceinline__ float minus_squared_distance(const float* point, const Centre& centre)
{
    float exponent = 0.0f;
#pragma unroll
    for (int f = 0; f < FEATURES; ++f) {
        const float step = point[f] - centre.at[f];
        exponent -= step * step;
    }
    return exponent;
}

// From raw pixels (bands, count) to decision values, with all between them in registers. A thread
// takes several points, so that each centre that it loads serves them all.
extern "C" __global__ void __launch_bounds__(THREADS) svm_scores(
    const PIXEL* __restrict__ pixels, int bands, int count,
    const WIDE* __restrict__ offset, const float* __restrict__ rest,  // the mean, in two parts
    const float* __restrict__ scale, const float* __restrict__ matrix,  // (bands, FEATURES)
    int compressed, float stretch,
    const float* __restrict__ table, int near, int centres,
    float* __restrict__ scores)
{
    const int first = blockIdx.x * (THREADS * POINTS) + threadIdx.x;
    if (first >= count) return;

    float point[POINTS][FEATURES] = {};
#pragma unroll 1
    for (int band = 0; band < bands; ++band) {
        const PIXEL* row = pixels + (long long)band * count;
#pragma unroll
        for (int p = 0; p < POINTS; ++p) {
            // Points past the end repeat the last one, and are not stored.
            const int at = min(first + p * THREADS, count - 1);
            float value = ((float)((WIDE)row[at] - offset[band]) - rest[band]) * scale[band];
            value = value > LIMIT ? LIMIT : value < -LIMIT ? -LIMIT : value;  // NaN stays
#pragma unroll
            for (int f = 0; f < FEATURES; ++f) point[p][f] += matrix[band * FEATURES + f] * value;
        }
    }

    float start[POINTS], total[POINTS] = {};
#pragma unroll
    for (int p = 0; p < POINTS; ++p) {
        float squares = 0.0f;
#pragma unroll
        for (int f = 0; f < FEATURES; ++f) squares += point[p][f] * point[p][f];
        const float shrink = compressed ? rsqrtf(sqrtf(1.0f + squares * (1.0f / FEATURES))) : 1.0f;
        start[p] = 0.0f;
#pragma unroll
        for (int f = 0; f < FEATURES; ++f) {
            point[p][f] *= shrink * stretch;
            start[p] -= point[p][f] * point[p][f];
        }
    }

    // A centre near the origin holds 2c and its weight times 2^-|c|^2, so it costs a dot product.
    const Centre* rows = reinterpret_cast<const Centre*>(table);
#pragma unroll 2
    for (int c = 0; c < near; ++c) {
        const Centre centre = rows[c];
#pragma unroll
        for (int p = 0; p < POINTS; ++p) {
            float exponent = start[p];
#pragma unroll
            for (int f = 0; f < FEATURES; ++f) exponent += point[p][f] * centre.at[f];
            total[p] += centre.weight * exp2f(exponent);
        }
    }
#pragma unroll 1
    for (int c = near; c < centres; ++c) {
        const Centre centre = rows[c];
#pragma unroll
        for (int p = 0; p < POINTS; ++p)
            total[p] += centre.weight * exp2f(minus_squared_distance(point[p], centre));
    }

#pragma unroll
    for (int p = 0; p < POINTS; ++p)
        if (first + p * THREADS < count) scores[first + p * THREADS] = total[p];
}

// Kernel values (centres, count) of points (FEATURES, count). The grid's rows share out the centres.
extern "C" __global__ void __launch_bounds__(THREADS) kernel_matrix(
    const float* __restrict__ points, int count, float stretch,
    const float* __restrict__ table, int centres, float* __restrict__ matrix)
{
    const int at = blockIdx.x * THREADS + threadIdx.x;
    if (at >= count) return;
    float point[FEATURES];
#pragma unroll
    for (int f = 0; f < FEATURES; ++f)  // Rounded as the centres were, so a diagonal is exactly 1.
        point[f] = __fmul_rn(points[(long long)f * count + at], stretch);
    const Centre* rows = reinterpret_cast<const Centre*>(table);
    for (int c = blockIdx.y; c < centres; c += gridDim.y) {
        const Centre centre = rows[c];
        const float exponent = minus_squared_distance(point, centre);
        matrix[(long long)c * count + at] = exponent < LOWEST_EXPONENT ? 0.0f : exp2f(exponent);
    }
}
