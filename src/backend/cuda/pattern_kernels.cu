#include "lanes.cuh"
#include "pattern_math.h"
#include "stress_launchers.h"

enum {
    THREADS = 256,
    IN_FLIGHT = 4, /* 16-byte loads that a thread starts before it uses the first */
    TILES = 8,
    PAIRS_A_BLOCK = THREADS * IN_FLIGHT * TILES,
};

static __device__ void add_findings(pattern_tally *tally, const sweep_findings *findings) {
    add_atomically(&tally->wrong, findings->wrong);
    or_atomically(&tally->read_high, findings->read_high);
    or_atomically(&tally->read_low, findings->read_low);
    uint64_t slot = add_atomically(&tally->sampled, 1);
    if (slot < PATTERN_SAMPLES)
        tally->samples[slot] = findings->first;
}

/* Each block takes one stretch, and blocks start roughly in order, so the sweep has a direction. */
static __global__ void __launch_bounds__(THREADS) sweep_pairs(const pattern_sweep sweep) {
    const size_t pairs = sweep.words / 2;
    const bool reads = sweep.expect.kind != PATTERN_NONE, writes = sweep.write.kind != PATTERN_NONE;
    sweep_findings findings = {0, 0, 0, {0, 0, 0}};
    uint32_t checked = 0;
    size_t first = (size_t)blockIdx.x * PAIRS_A_BLOCK + threadIdx.x;
#pragma unroll 1
    for (int tile = 0; tile < TILES; tile++, first += THREADS * IN_FLIGHT) {
        pattern_pair read[IN_FLIGHT] = {};
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (reads && first + i * THREADS < pairs)
                read[i] =
                    ((const pattern_pair *)sweep.block)[sweep_pair(&sweep, first + i * THREADS)];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            if (first + i * THREADS >= pairs)
                continue;
            size_t pair = sweep_pair(&sweep, first + i * THREADS);
            if (reads) {
                compare_pair(&sweep, &findings, pair, read[i]);
                checked += 2;
            }
            if (writes)
                write_pair(&sweep, pair);
        }
    }
    if (reads)
        add_lanes_to(&sweep.tally->checked, checked);
    if (findings.wrong > 0)
        add_findings(sweep.tally, &findings);
}

LAUNCHER launch_sweep(cudaStream_t stream, const pattern_sweep *sweep) {
    unsigned blocks = (unsigned)(sweep->words / 2 / PAIRS_A_BLOCK + 1);
    sweep_pairs<<<blocks, THREADS, 0, stream>>>(*sweep);
    return cudaGetLastError();
}
