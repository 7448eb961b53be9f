/* Test patterns in device memory, as 64-bit words that follow from their position. */
#ifndef CULPRIT_BACKEND_PATTERN_H
#define CULPRIT_BACKEND_PATTERN_H

#include "culprit/backend.h"

typedef enum {
    PATTERN_NONE,
    PATTERN_SOLID,   /* `seed` in every word */
    PATTERN_ADDRESS, /* each word's own position */
    PATTERN_WALKING, /* one set bit, which moves on with the position and with `seed` */
    PATTERN_RANDOM,
} pattern_kind;

typedef struct {
    pattern_kind kind;
    uint64_t seed;
    uint64_t invert; /* the bits to turn over in every word */
} memory_pattern;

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
