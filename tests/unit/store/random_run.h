/* Runs with every field set at random, and their comparison. */
#ifndef TESTS_RANDOM_RUN_H
#define TESTS_RANDOM_RUN_H

#include "culprit/run.h"

culprit_run *random_run(unsigned seed, size_t ranks, size_t cases);
/* Gives every rank, cell and sample new values, and adds rows to every table. */
void random_fill(culprit_run *run);
/* The first part in which they differ, or "". */
const char *runs_differ(const culprit_run *a, const culprit_run *b);

#endif
