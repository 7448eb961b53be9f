#include "lanes.cuh"
#include "stress_launchers.h"
#include "tensor_math.h"

enum {
    THREADS = 256,
    WARPS = THREADS / 32,
    BLOCKS_PER_SM = 4, /* left to choose, ptxas spills registers on some architectures */
    MOST_ROW_BLOCKS = 1 << 20,
    MOST_DIGEST_BLOCKS = 1024, /* each warp ends with an atomic */
};

/* A warp's lanes take the same rows, so they all reach each shuffle. */
static __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    apply_to_rows(const tensor_call call) {
    for (int64_t row = (int64_t)blockIdx.x * WARPS + threadIdx.x / 32; row < call.rows;
         row += (int64_t)gridDim.x * WARPS)
        tensor_row(&call, row, (int)(threadIdx.x % 32));
}

static __global__ void __launch_bounds__(THREADS)
    digest_words(culprit_dtype dtype, const uint64_t *__restrict__ words, size_t bytes,
                 tensor_digest *digest) {
    tensor_digest own = {0, 0};
    size_t thread = (size_t)blockIdx.x * THREADS + threadIdx.x;
#pragma unroll 4
    for (size_t i = thread; i < bytes / 8; i += (size_t)gridDim.x * THREADS)
        tensor_digest_word(&own, dtype, i, words[i]);
    if (thread == 0)
        tensor_digest_tail(&own, dtype, words, bytes);
    add_lanes_to(&digest->value, own.value);
    if (own.non_finite)
        or_atomically(&digest->non_finite, own.non_finite);
}

static unsigned blocks_for(size_t items, size_t a_block, size_t most) {
    size_t blocks = items / a_block + 1;
    return (unsigned)(blocks < most ? blocks : most);
}

LAUNCHER launch_tensor(cudaStream_t stream, const tensor_call *call) {
    unsigned blocks = blocks_for((size_t)call->rows, WARPS, MOST_ROW_BLOCKS);
    apply_to_rows<<<blocks, THREADS, 0, stream>>>(*call);
    return cudaGetLastError();
}

LAUNCHER launch_tensor_digest(cudaStream_t stream, culprit_dtype dtype, const void *values,
                              size_t bytes, tensor_digest *digest) {
    unsigned blocks = blocks_for(bytes / 8, 4 * THREADS, MOST_DIGEST_BLOCKS);
    digest_words<<<blocks, THREADS, 0, stream>>>(dtype, (const uint64_t *)values, bytes, digest);
    return cudaGetLastError();
}
