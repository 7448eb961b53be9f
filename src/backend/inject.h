/* Faults planted below the back-end table, where checks and blame cannot see them. */
#ifndef BACKEND_INJECT_H
#define BACKEND_INJECT_H

#include "culprit/check.h"

enum {
    INJECT_MAX_SPECS = 64,
    INJECT_MAX_LENGTH = 511,
};

/* Whether the text is a valid --inject spec. Needs no back end. */
MUST_CHECK bool inject_check_spec(const char *spec, culprit_error *error);

/* Before each job: puts the faults among `specs` (a line each) that apply to this rank, group and
 * case between `job->device` and the linked back end, or takes them out again. `member_nodes`
 * names the node of each member of the group. */
MUST_CHECK bool inject_arm(culprit_job *job, const char *specs, const text_list *member_nodes);

#endif
