#include "baseline.h"

#include <stdlib.h>
#include <string.h>

static int by_value(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

/* `model` is NULL for any. */
static double median_rate(const culprit_run *baseline, const culprit_case *spec,
                          const char *model) {
    uint64_t identity = case_identity(spec);
    float *rates = NULL;
    size_t count = 0;
    for (size_t column = 0; column < baseline->case_count; column++) {
        if (case_identity(&baseline->cases[column]) != identity)
            continue;
        for (size_t rank = 0; rank < baseline->rank_count; rank++) {
            const culprit_cell *cell = run_cell(baseline, rank, column);
            if (cell->status != STATUS_PASS || !(cell->rate > 0) ||
                (model && strcmp(baseline->ranks[rank].device.model, model) != 0))
                continue;
            rates = grow(rates, count, sizeof *rates);
            rates[count++] = cell->rate;
        }
    }
    if (count == 0)
        return 0;
    qsort(rates, count, sizeof *rates, by_value);
    double median = (rates[(count - 1) / 2] + rates[count / 2]) / 2;
    free(rates);
    return median;
}

bool baseline_fits(const culprit_run *baseline, const culprit_plan *plan, const char *backend) {
    for (size_t i = 0; i < plan->case_count && strcmp(baseline->backend, backend) == 0; i++)
        if (median_rate(baseline, &plan->cases[i], NULL) > 0)
            return true;
    return false;
}

double baseline_rate(const culprit_run *baseline, const culprit_case *spec, const char *model,
                     size_t rank_count) {
    bool comparable = (spec->parts & PART_ALONE) || baseline->rank_count == rank_count;
    return comparable ? median_rate(baseline, spec, model) : 0;
}
