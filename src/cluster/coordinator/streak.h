/* Failures in a row, and what their cases have in common. Once a streak is long enough, cases that
 * share all of that are skipped, so that a broken device does not cost a timeout for each. Cases
 * that differ still run: they are the controls that tell a bad device from a bad setting. */
#ifndef CLUSTER_STREAK_H
#define CLUSTER_STREAK_H

#include "culprit/case.h"

/* Starts as {0}. */
typedef struct {
    culprit_case common;  /* `check` is empty when they were of several checks */
    int weight;           /* 0: no streak */
    culprit_case control; /* the last case that passed during it, if any */
    int hangs;            /* in the whole run */
} failure_streak;

void streak_fail(failure_streak *streak, const culprit_case *spec, bool hung);
void streak_pass(failure_streak *streak, const culprit_case *spec);
void streak_end(failure_streak *streak);
bool streak_skips(const failure_streak *streak, const culprit_case *spec);

#endif
