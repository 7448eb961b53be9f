#include "cuda_backend.h"
#include "traffic_launchers.h"

static bool fill(culprit_device *device, const traffic_pattern *pattern, void *to) {
    return LAUNCH(device, launch_traffic_fill, pattern, to);
}

static bool verify(culprit_device *device, const traffic_pattern *pattern, const void *data,
                   traffic_tally *tally) {
    return LAUNCH(device, launch_traffic_verify, pattern, data, tally);
}

const struct traffic_ops cuda_traffic_ops = {.fill = fill, .verify = verify};
