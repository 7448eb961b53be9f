/* The statistics that blame uses. */
#include "blame_dossier.h"

#include <math.h>

enum {
    ENOUGH_FOR_A_SPREAD = 16,
    SIGMAS = 5,
    LEADING_SHARE = 8, /* the fastest eighth, so that one freak sets no standard among many */
};

static const double QUARTILE_IN_SIGMAS = 0.6745;

double odds_of_luck(double failures, double tries, double other_tries) {
    double chance = 1;
    for (int i = 0; i < failures && i < tries && chance > 1e-12; i++)
        chance *= (tries - i) / (tries + other_tries - i);
    return chance;
}

/* Hoare's selection: sorting every column of a large matrix would cost most of blame's time. */
static float nth_smallest(float *values, long count, long wanted) {
    for (long low = 0, high = count - 1; low < high;) {
        float pivot = values[low + (high - low) / 2];
        long left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                float moved = values[left];
                values[left++] = values[right];
                values[right--] = moved;
            }
        }
        if (right < wanted)
            low = left;
        if (left > wanted)
            high = right;
    }
    return values[wanted];
}

double odds_median(float *values, size_t count) {
    return count ? nth_smallest(values, (long)count, (long)count / 2) : 0;
}

/* Moves them to the front, and counts them. */
static size_t gather_at_least(float *rates, size_t count, double least) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (rates[i] >= least) {
            float moved = rates[kept];
            rates[kept++] = rates[i];
            rates[i] = moved;
        }
    return kept;
}

odds_standard odds_set_standard(float *rates, size_t count, double slow_below, bool few_may_lead) {
    odds_standard standard = {.usual = odds_median(rates, count)};
    if (count < 2)
        return standard;
    double leading = nth_smallest(rates, (long)count, (long)(count - 1 - count / LEADING_SHARE));
    standard.by_few = few_may_lead && standard.usual < slow_below * slow_below * leading;
    /* Laggards would drag the median down, and pass for scatter. */
    size_t pack =
        gather_at_least(rates, count, slow_below * (standard.by_few ? leading : standard.usual));
    standard.usual = odds_median(rates, pack);
    standard.limit = slow_below * standard.usual;
    if (count < ENOUGH_FOR_A_SPREAD || pack == 0)
        return standard;
    /* Scatter widens the margin, to twice its size at most. It is measured on the fast side,
     * where faults do not reach. */
    double quartile = nth_smallest(rates, (long)pack, (long)(3 * pack / 4));
    double sigma = (quartile - standard.usual) / QUARTILE_IN_SIGMAS;
    standard.limit =
        fmax(fmin(standard.limit, standard.usual - SIGMAS * sigma), slow_below * standard.limit);
    return standard;
}
