#include "inject.h"

bool inject_arm(culprit_job *job, const char *specs, const text_list *member_nodes) {
    (void)member_nodes;
    job->device->ops = linked_backend();
    return !specs || !specs[0] ||
           DEVICE_FAIL(job->device, CAUSE_BAD_ARGUMENTS, 0, "this build cannot plant faults");
}
