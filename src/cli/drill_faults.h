/* The faults that `culprit drill` plants, and the finding that each must give. */
#ifndef CLI_DRILL_FAULTS_H
#define CLI_DRILL_FAULTS_H

#include "culprit/result.h"

typedef enum {
    TARGET_RANK,
    TARGET_NODE_OF_SEVERAL, /* a node of several ranks, beside other nodes */
    TARGET_ANY_NODE,
    TARGET_PAIR,
    TARGET_EVERYONE,
} drill_target;

typedef struct {
    const char *what; /* NULL ends the table */
    const char *plan;
    const char *inject; /* the target is added to it */
    drill_target target;
    size_t least_ranks;
    culprit_scope scope;
    culprit_cause cause;
} drill_fault;

/* Every check that the faults use. It must pass with nothing planted. */
extern const char DRILL_CONTROL_PLAN[];
extern const drill_fault DRILL_FAULTS[];

#endif
