/* The two statistics that blame uses. */
#include "blame_dossier.h"

#include <math.h>

enum {
    ENOUGH_FOR_A_SPREAD = 16,
    SIGMAS = 5,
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

double odds_lagging_below(float *rates, size_t count, double slow_below, double *median) {
    *median = count ? nth_smallest(rates, (long)count, (long)count / 2) : 0;
    if (count < 2)
        return 0;
    double limit = slow_below * *median;
    if (count < ENOUGH_FOR_A_SPREAD)
        return limit;
    /* Scatter widens the margin, to twice its size at most. It is measured on the fast side,
     * where faults do not reach. */
    double quartile = nth_smallest(rates, (long)count, (long)(3 * count / 4));
    double sigma = (quartile - *median) / QUARTILE_IN_SIGMAS;
    return fmax(fmin(limit, *median - SIGMAS * sigma), slow_below * limit);
}
