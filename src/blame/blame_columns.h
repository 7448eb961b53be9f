/* Cases that fail on every rank, or here and there on most. */
#ifndef BLAME_COLUMNS_H
#define BLAME_COLUMNS_H

#include "blame_inquiry.h"

/* What a column needs to be put down to a setting. Without it, a later step gets the failures. */
typedef enum {
    NEEDS_NOTHING,
    NEEDS_ONE_FACTOR,
    NEEDS_ENV,
} column_need;

typedef struct {
    bool open; /* the case is such a column, and is not explained yet */
    bool sure, scattered, joint;
    culprit_cause cause;
    column_need need;
    case_outcome outcome;
    inquiry_claim *claim; /* or NULL: its failures are marks */
} wide_failure;

/* Slowness and failures are looked at apart, as one does not explain the other. */
static inline bool column_counts(const study_mark *mark, bool speed) {
    return mark_is_open(mark) && mark->cause != CAUSE_LOST && cause_is_speed(mark->cause) == speed;
}

/* One for each case. */
NEVER_NULL wide_failure *columns_find(inquiry *self, bool speed);

#endif
