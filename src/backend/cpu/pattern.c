#include "cpu_backend.h"
#include "cpu_kernels.h"
#include "pattern_math.h"

enum {
    PAIRS_A_SAMPLE = 32 /* as many as one thread of a GPU visits */
};

static void add_findings(pattern_tally *tally, const sweep_findings *findings) {
    tally->wrong += findings->wrong;
    tally->read_high |= findings->read_high;
    tally->read_low |= findings->read_low;
    if (tally->sampled < PATTERN_SAMPLES)
        tally->samples[tally->sampled] = findings->first;
    tally->sampled++;
}

void kernel_sweep(const pattern_sweep *sweep) {
    const pattern_sweep copy = *sweep; /* which the stores to the block cannot alias */
    const pattern_pair *block = copy.block;
    size_t pairs = copy.words / 2;
    for (size_t turn = 0; turn < pairs;) {
        sweep_findings findings = {0};
        size_t end = pairs - turn > PAIRS_A_SAMPLE ? turn + PAIRS_A_SAMPLE : pairs;
        if (copy.expect.kind != PATTERN_NONE)
            copy.tally->checked += 2 * (end - turn);
        for (; turn < end; turn++) {
            size_t pair = sweep_pair(&copy, turn);
            if (copy.expect.kind != PATTERN_NONE)
                compare_pair(&copy, &findings, pair, block[pair]);
            if (copy.write.kind != PATTERN_NONE)
                write_pair(&copy, pair);
        }
        if (findings.wrong > 0)
            add_findings(copy.tally, &findings);
    }
}

static bool run_sweep(culprit_device *device, const pattern_sweep *sweep) {
    kernel_sweep(sweep);
    device->host->progress(device->host);
    return true;
}

const struct pattern_ops cpu_pattern_ops = {.sweep = run_sweep};
