/* What a cause says by itself. */
#include "blame_dossier.h"

#include <string.h>

cause_nature cause_nature_of(culprit_cause cause) {
    switch (cause) {
    case CAUSE_BAD_INDEX:
    case CAUSE_BAD_ARGUMENTS:
    case CAUSE_OUT_OF_MEMORY:
    case CAUSE_RANK_MAPPING:
    case CAUSE_COLLECTIVE_MISMATCH:
    case CAUSE_FORK_AFTER_INIT:
        return NATURE_PLAN;
    case CAUSE_LIBRARY_MISMATCH:
    case CAUSE_DRIVER_MISMATCH:
    case CAUSE_ARCH_UNSUPPORTED:
        return NATURE_SOFTWARE;
    case CAUSE_P2P_CORRUPT:
    case CAUSE_HOST_LIMITS:
    case CAUSE_FABRIC:
    case CAUSE_NO_DEVICE:
        return NATURE_HOST;
    default:
        return NATURE_OPEN;
    }
}

bool cause_is_speed(culprit_cause cause) {
    return cause == CAUSE_SLOW || cause == CAUSE_THROTTLED;
}

static int gravity(culprit_cause cause) {
    static const int8_t by_cause[CAUSE_COUNT] = {
        [CAUSE_WRONG_RESULT] = 5, [CAUSE_NON_FINITE] = 4, [CAUSE_GPU_HARDWARE] = 3,
        [CAUSE_HANG] = 2,         [CAUSE_CRASH] = 2,      [CAUSE_COMMAND_FAILED] = -1,
        [CAUSE_UNKNOWN] = -1,     [CAUSE_THROTTLED] = -2, [CAUSE_SLOW] = -3,
        [CAUSE_NONE] = -4,
    };
    return by_cause[cause];
}

culprit_cause cause_graver(culprit_cause a, culprit_cause b) {
    return gravity(b) > gravity(a) ? b : a;
}

culprit_cause cause_of_failure(culprit_status status, culprit_cause cause) {
    static const culprit_cause by_status[STATUS_COUNT] = {
        [STATUS_WRONG] = CAUSE_WRONG_RESULT, [STATUS_SLOW] = CAUSE_SLOW,
        [STATUS_ERROR] = CAUSE_UNKNOWN,      [STATUS_HANG] = CAUSE_HANG,
        [STATUS_CRASH] = CAUSE_CRASH,        [STATUS_LOST] = CAUSE_LOST,
    };
    return cause == CAUSE_NONE || status == STATUS_LOST ? by_status[status] : cause;
}

bool case_runs_check(const culprit_case *spec, const char *check) {
    return strcmp(spec->check, check) == 0;
}
