#include "culprit/result.h"

#include <math.h>
#include <string.h>

culprit_event event_new(culprit_event_kind kind) {
    culprit_event event;
    memset(&event, 0, sizeof event); /* the padding too: events are written out whole */
    event.kind = (uint8_t)kind;
    event.rank = event.case_index = -1;
    event.measured = event.limit = NAN;
    return event;
}

bool status_is_failure(culprit_status status) {
    return status >= STATUS_WRONG && status <= STATUS_LOST;
}

culprit_cause status_usual_cause(culprit_status status) {
    static const culprit_cause causes[STATUS_COUNT] = {
        [STATUS_WRONG] = CAUSE_WRONG_RESULT, [STATUS_SLOW] = CAUSE_SLOW,
        [STATUS_ERROR] = CAUSE_UNKNOWN,      [STATUS_HANG] = CAUSE_HANG,
        [STATUS_CRASH] = CAUSE_CRASH,        [STATUS_LOST] = CAUSE_LOST};
    return causes[status];
}

const char *status_name(culprit_status status) {
    static const char *const names[STATUS_COUNT] = {"not-run", "started", "pass",       "wrong",
                                                    "slow",    "error",   "hang",       "crash",
                                                    "lost",    "blocked", "unsupported"};
    return names[status];
}

const char *cause_name(culprit_cause cause) {
    static const char *const names[CAUSE_COUNT] = {
        [CAUSE_NONE] = "none",
        [CAUSE_WRONG_RESULT] = "wrong-result",
        [CAUSE_SLOW] = "slow",
        [CAUSE_THROTTLED] = "throttled",
        [CAUSE_HANG] = "hang",
        [CAUSE_CRASH] = "crash",
        [CAUSE_LOST] = "lost",
        [CAUSE_ABSENT] = "absent",
        [CAUSE_NO_DEVICE] = "no-device",
        [CAUSE_P2P_CORRUPT] = "p2p-corrupt",
        [CAUSE_COMMAND_FAILED] = "command-failed",
        [CAUSE_BAD_INDEX] = "bad-index",
        [CAUSE_DEVICE_ASSERT] = "device-assert",
        [CAUSE_OUT_OF_MEMORY] = "out-of-memory",
        [CAUSE_BAD_ARGUMENTS] = "bad-arguments",
        [CAUSE_LIBRARY_MISMATCH] = "library-mismatch",
        [CAUSE_ARCH_UNSUPPORTED] = "arch-unsupported",
        [CAUSE_DRIVER_MISMATCH] = "driver-mismatch",
        [CAUSE_DEVICE_BUSY] = "device-busy",
        [CAUSE_FORK_AFTER_INIT] = "fork-after-init",
        [CAUSE_RANK_MAPPING] = "rank-mapping",
        [CAUSE_COLLECTIVE_MISMATCH] = "collective-mismatch",
        [CAUSE_NETWORK] = "network",
        [CAUSE_HOST_LIMITS] = "host-limits",
        [CAUSE_FABRIC] = "fabric",
        [CAUSE_GPU_HARDWARE] = "gpu-hardware",
        [CAUSE_NON_FINITE] = "non-finite",
        [CAUSE_PREEMPTED] = "preempted",
        [CAUSE_UNKNOWN] = "unknown",
    };
    return names[cause];
}

const char *basis_name(culprit_basis basis) {
    static const char *const names[BASIS_COUNT] = {"own", "vote", "tie", "shared"};
    return names[basis];
}

const char *scope_name(culprit_scope scope) {
    static const char *const names[SCOPE_COUNT] = {
        "device", "node", "port", "link", "group", "stack", "config", "workload", "cluster"};
    return names[scope];
}

const char *remedy_name(culprit_remedy remedy) {
    static const char *const names[REMEDY_COUNT] = {"retest", "reconfigure", "reseat", "replace"};
    return names[remedy];
}

const char *event_kind_name(culprit_event_kind kind) {
    static const char *const names[EVENT_KIND_COUNT] = {"failure", "mismatch",   "fault", "reading",
                                                        "output",  "blind-spot", "note"};
    return names[kind];
}
