/* What a sweep does with one pair of words. */
#ifndef BACKEND_PATTERN_MATH_H
#define BACKEND_PATTERN_MATH_H

#include "both_backends.h"
#include "culprit/backend/pattern.h"

/* One thread's findings, which it adds to the tally when it ends. */
typedef struct {
    uint64_t wrong, read_high, read_low;
    pattern_sample first;
} sweep_findings;

/* The pair that a sweep visits in that turn. */
BOTH_BACKENDS size_t sweep_pair(const pattern_sweep *sweep, size_t turn) {
    return sweep->descending ? sweep->words / 2 - 1 - turn : turn;
}

BOTH_BACKENDS void compare_word(sweep_findings *findings, uint64_t position, uint64_t expected,
                                uint64_t actual) {
    if (actual == expected)
        return;
    if (findings->wrong++ == 0) {
        findings->first.position = position;
        findings->first.expected = expected;
        findings->first.actual = actual;
    }
    findings->read_high |= actual & ~expected;
    findings->read_low |= expected & ~actual;
}

BOTH_BACKENDS void compare_pair(const pattern_sweep *sweep, sweep_findings *findings, size_t pair,
                                pattern_pair actual) {
    uint64_t position = sweep->first + 2 * pair;
    pattern_pair expected = pattern_at(&sweep->expect, position);
    if ((actual.even ^ expected.even) | (actual.odd ^ expected.odd)) {
        compare_word(findings, position, expected.even, actual.even);
        compare_word(findings, position + 1, expected.odd, actual.odd);
    }
}

BOTH_BACKENDS void write_pair(const pattern_sweep *sweep, size_t pair) {
    ((pattern_pair *)sweep->block)[pair] = pattern_at(&sweep->write, sweep->first + 2 * pair);
}

#endif
