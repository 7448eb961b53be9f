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

/* Slowness and failures are looked at apart, as one does not explain the other; and failures that
 * are scattered belong together only if they have one cause. */
typedef struct {
    bool speed;
    culprit_cause scattered; /* CAUSE_NONE: look for whole columns instead */
} column_filter;

static inline bool column_counts(const study_mark *mark, column_filter filter) {
    return mark_is_open(mark) && mark->cause != CAUSE_LOST &&
           cause_is_speed(mark->cause) == filter.speed &&
           (filter.scattered == CAUSE_NONE || mark->cause == filter.scattered);
}

/* One for each case. */
NEVER_NULL wide_failure *columns_find(inquiry *self, column_filter filter);

#endif
