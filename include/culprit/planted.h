/* What a run records about --inject, so that a fault that never struck is not taken for a missed
 * one. Only reports and drills read it. */
#ifndef CULPRIT_PLANTED_H
#define CULPRIT_PLANTED_H

#include "culprit/run.h"

#define PLANTED_STAGE "inject"

/* The specs, which travel a line each. */
text_list planted_specs(const char *lines);
/* The note of a spec's first strike on a rank. Its `position` is the spec's index. */
culprit_event planted_strike(const char *spec, size_t index);
/* The run's specs that never struck. None if its events overflowed, as a note may be lost. */
text_list planted_unstruck(const culprit_run *run);

#endif
