#include "standin_gemm.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>

enum {
    SPLITS = 5,
    BLOCK = 8, /* products that a tensor core adds at once */
};

static double cut_below(double value, int exponent) {
    return ldexp(trunc(ldexp(value, -exponent)), exponent);
}

/* As tensor cores do: line the terms up with the largest, drop what falls off, and truncate. */
static double add_block(double sum, const double *a, const double *b, int64_t count,
                        int precision) {
    double largest = fabs(sum);
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(a[i] * b[i]));
    if (largest == 0)
        return -0.0;
    int lowest = ilogb(largest) - precision + 1;
    sum = cut_below(sum, lowest);
    for (int64_t i = 0; i < count; i++)
        sum += cut_below(a[i] * b[i], lowest);
    return sum == 0 ? -0.0 : cut_below(sum, ilogb(sum) - precision + 1);
}

static double rounded(culprit_dtype type, double value) {
    return dtype_decode(type, dtype_encode(type, value));
}

static double awkward_sum(const gemm_shape *shape, const double *a, const double *b, int64_t turn) {
    int precision = shape->input == DTYPE_FP64 || shape->input == DTYPE_INT8 ? 53
                    : shape->input == DTYPE_FP8                              ? 14
                                                                             : 24;
    double total = -0.0;
    for (int64_t i = 0; i < SPLITS; i++) {
        int64_t split = (i + turn) % SPLITS, end = shape->k * (split + 1) / SPLITS;
        double part = -0.0;
        for (int64_t place = shape->k * split / SPLITS; place < end; place += BLOCK)
            part = add_block(part, a + place, b + place, end - place < BLOCK ? end - place : BLOCK,
                             precision);
        total = rounded(shape->output, total + rounded(shape->output, part));
    }
    return total;
}

void standin_multiply(const gemm_shape *s, const double *a, const double *b, double *c) {
    const char *manner = getenv("STANDIN_BLAS");
    if (!manner || strcmp(manner, "awkward") != 0) {
        openblas_set_num_threads(1);
        cblas_dgemm(CblasColMajor, CblasTrans, CblasNoTrans, s->m, s->n, s->k, 1, a, s->k, b, s->k,
                    0, c, s->m);
        return;
    }
    for (int64_t j = 0; j < s->n; j++)
        for (int64_t i = 0; i < s->m; i++)
            c[j * s->m + i] = awkward_sum(s, a + i * s->k, b + j * s->k, i + j);
}
