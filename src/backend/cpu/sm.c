/* The cores that this process may use stand in for multiprocessors. */
#include "cpu_backend.h"
#include "sm_math.h"

#include <errno.h>
#include <sched.h>

enum {
    SHARED_WORDS = 8192,
    CORE_SETS = 8 /* of CPU_SETSIZE cores each: as many as Linux supports */
};

typedef struct {
    cpu_set_t sets[CORE_SETS];
} core_mask;

static bool affinity_failed(culprit_device *device, const char *call) {
    return DEVICE_FAIL(device, CAUSE_HOST_LIMITS, errno, "%s failed: %s", call, strerror(errno));
}

static bool allowed_cores(culprit_device *device, core_mask *mask) {
    return sched_getaffinity(0, sizeof *mask, mask->sets) == 0 ||
           affinity_failed(device, "sched_getaffinity");
}

static bool move_to(culprit_device *device, const core_mask *mask) {
    return sched_setaffinity(0, sizeof *mask, mask->sets) == 0 ||
           affinity_failed(device, "sched_setaffinity");
}

static bool describe(culprit_device *device, sm_layout *layout) {
    core_mask allowed;
    if (!allowed_cores(device, &allowed))
        return false;
    *layout = (sm_layout){(uint32_t)CPU_COUNT_S(sizeof allowed, allowed.sets), SHARED_WORDS};
    return true;
}

static bool run(culprit_device *device, const sm_work *work, sm_answer *answers, uint32_t blocks) {
    core_mask allowed;
    if (!allowed_cores(device, &allowed))
        return false;
    uint32_t block = 0;
    for (uint32_t core = 0; block < blocks; core = (core + 1) % (CORE_SETS * CPU_SETSIZE)) {
        if (!CPU_ISSET_S(core, sizeof allowed, allowed.sets))
            continue;
        core_mask one = {0};
        CPU_SET_S(core, sizeof one, one.sets);
        if (!move_to(device, &one))
            return false;
        answers[block] = sm_block_on_host(work);
        answers[block++].sm = core;
        device->host->progress(device->host);
    }
    return move_to(device, &allowed);
}

const struct sm_ops cpu_sm_ops = {.layout = describe, .run = run, .known_answer = sm_known_answer};
