/* Integer sums across a warp and into memory. Their order does not change their bits. */
#ifndef BACKEND_LANES_CUH
#define BACKEND_LANES_CUH

#include <stdint.h>

/* All 32 lanes must call it. */
static inline __device__ uint64_t lanes_total(uint64_t value) {
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_xor_sync(0xffffffffu, value, distance);
    return value;
}

/* Returns what was there before. */
static inline __device__ uint64_t add_atomically(uint64_t *total, uint64_t value) {
    return atomicAdd((unsigned long long *)total, (unsigned long long)value);
}

static inline __device__ void or_atomically(uint64_t *total, uint64_t value) {
    atomicOr((unsigned long long *)total, (unsigned long long)value);
}

/* All 32 lanes must call it. */
static inline __device__ void add_lanes_to(uint64_t *total, uint64_t value) {
    value = lanes_total(value);
    if (threadIdx.x % 32 == 0)
        add_atomically(total, value);
}

#endif
