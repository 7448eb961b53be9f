/* Test patterns in device memory, as 64-bit words that follow from their position. */
#ifndef CULPRIT_BACKEND_PATTERN_H
#define CULPRIT_BACKEND_PATTERN_H

#include "culprit/backend.h"
#include "culprit/backend/dtype.h"

typedef enum {
    PATTERN_NONE,
    PATTERN_SOLID,   /* `seed` in every word */
    PATTERN_ADDRESS, /* each word's own position */
    PATTERN_WALKING, /* one set bit a byte, which moves on with the position and with `seed` */
    PATTERN_RANDOM,
} pattern_kind;

typedef struct {
    pattern_kind kind;
    uint64_t seed;
    uint64_t invert; /* the bits to turn over in every word */
} memory_pattern;

/* One to one, and every bit of the result depends on every bit of `x`. */
DTYPE_INLINE uint64_t scramble(uint64_t x) {
    x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93u;
    x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93u;
    return x ^ (x >> 32);
}

/* Counter-based like Philox, and cheap enough to keep up with a GPU's memory. */
DTYPE_INLINE uint64_t scramble_at(uint64_t seed, uint64_t position) {
    return scramble(seed ^ ((position + 1) * 0x9e3779b97f4a7c15u));
}

/* The words at an even position and at the one after it. */
typedef struct {
    alignas(16) uint64_t even;
    uint64_t odd;
} pattern_pair;

DTYPE_INLINE pattern_pair pattern_at(const memory_pattern *pattern, uint64_t position) {
    const uint64_t lowest_bits = 0x0101010101010101u;
    pattern_pair pair = {pattern->seed, pattern->seed};
    if (pattern->kind == PATTERN_ADDRESS) {
        pair.even = position;
        pair.odd = position + 1;
    } else if (pattern->kind == PATTERN_WALKING) {
        pair.even = lowest_bits << ((pattern->seed + position) & 7);
        pair.odd = lowest_bits << ((pattern->seed + position + 1) & 7);
    } else if (pattern->kind == PATTERN_RANDOM) {
        pair.even = scramble_at(pattern->seed, position);
        pair.odd = pair.even * 0x9e3779b97f4a7c15u;
        pair.odd ^= pair.odd >> 32;
    }
    pair.even ^= pattern->invert;
    pair.odd ^= pattern->invert;
    return pair;
}

enum {
    PATTERN_SAMPLES = 16
};

typedef struct {
    uint64_t position, expected, actual;
} pattern_sample;

typedef struct {
    uint64_t checked, wrong;      /* words */
    uint64_t read_high, read_low; /* every bit that was wrongly 1, and wrongly 0 */
    uint64_t sampled;             /* may pass PATTERN_SAMPLES; the rest are not kept */
    pattern_sample samples[PATTERN_SAMPLES];
} pattern_tally;

/* One walk over a block: each word is compared with `expect`, then replaced by `write`. */
typedef struct {
    void *block;                  /* device memory, aligned to 16 bytes */
    size_t words;                 /* even */
    uint64_t first;               /* the position of the block's first word; even */
    memory_pattern expect, write; /* either may be PATTERN_NONE */
    bool descending;
    pattern_tally *tally; /* device memory, zeroed by the caller and added to; for `expect` only */
} pattern_sweep;

struct pattern_ops {
    bool (*sweep)(culprit_device *device, const pattern_sweep *sweep);
};

#endif
