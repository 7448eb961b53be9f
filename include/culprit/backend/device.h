/* Opening a device, its memory, and its queue. */
#ifndef CULPRIT_BACKEND_DEVICE_H
#define CULPRIT_BACKEND_DEVICE_H

#include "culprit/backend.h"

typedef enum {
    DEVICE_STAGE_DRIVER,
    DEVICE_STAGE_DEVICE,
    DEVICE_STAGE_CONTEXT,
    DEVICE_STAGE_KERNEL,
    DEVICE_STAGE_BLAS,
    DEVICE_STAGE_COUNT
} device_stage;

enum {
    DEVICE_MARKS = 16
};

struct device_ops {
    /* The visible devices, without making a context. None at all is a failure. The CPU back end
     * lists one, with an empty `uuid`: every rank gets a copy, and opens it under any name. */
    bool (*list)(culprit_device *device, culprit_device_info *found, size_t capacity,
                 size_t *count);
    /* Runs one stage; they come in order, once each. */
    bool (*open)(culprit_device *device, device_stage stage);
    bool (*close)(culprit_device *device);

    bool (*free_memory)(culprit_device *device, size_t *bytes);
    /* Aligned to 256 bytes. Lack of room is CAUSE_OUT_OF_MEMORY. */
    bool (*allocate)(culprit_device *device, size_t bytes, void **block);
    bool (*release)(culprit_device *device, void *block); /* NULL is fine */
    bool (*allocate_pinned)(culprit_device *device, size_t bytes, void **block);
    bool (*release_pinned)(culprit_device *device, void *block);

    bool (*fill)(culprit_device *device, void *to, int byte, size_t bytes);
    bool (*copy)(culprit_device *device, void *to, const void *from, size_t bytes);
    /* Both wait until the copy is done. */
    bool (*upload)(culprit_device *device, void *to, const void *from_host, size_t bytes);
    bool (*download)(culprit_device *device, void *to_host, const void *from, size_t bytes);

    /* Waits for all queued work, and reports progress. */
    bool (*wait)(culprit_device *device);
    /* Puts one of DEVICE_MARKS marks into the queue. Waiting for it leaves later work running. */
    bool (*mark)(culprit_device *device, int mark);
    bool (*wait_mark)(culprit_device *device, int mark);
    /* Device time between two marks that have both been passed. */
    bool (*seconds_between)(culprit_device *device, int first, int second, double *seconds);

    /* For planted faults: runs a kernel that asserts, or one that never ends, and waits for it. */
    bool (*sabotage)(culprit_device *device, bool endless);
};

#endif
