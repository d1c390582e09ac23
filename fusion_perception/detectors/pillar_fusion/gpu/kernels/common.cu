// Threads meet only through atomics, so every kernel is right for any number of them, in any order.
#define KERNEL extern "C" __global__ void
#define FOR_EACH(i, count) \
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += gridDim.x * blockDim.x)

// NaN gives `low`.
__device__ float clamp(float value, float low, float high) { return fminf(fmaxf(value, low), high); }

__device__ float mix(float a, float b, float share) { return a + share * (b - a); }

// Floats that are not negative are in the order of their bits.
__device__ void raise_to(float* highest, float value) { atomicMax((int*)highest, __float_as_int(value)); }

__device__ int best_class(const float* scores) {
    int best = 0;
    for (int k = 1; k < layouts::CLASSES; k++)
        if (scores[k] > scores[best]) best = k;
    return best;
}

__device__ Point moved(const float m[3][4], Point p) {
    return {m[0][0] * p.x + m[0][1] * p.y + m[0][2] * p.z + m[0][3],
            m[1][0] * p.x + m[1][1] * p.y + m[1][2] * p.z + m[1][3],
            m[2][0] * p.x + m[2][1] * p.y + m[2][2] * p.z + m[2][3]};
}
