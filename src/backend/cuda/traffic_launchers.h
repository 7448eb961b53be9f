#ifndef BACKEND_TRAFFIC_LAUNCHERS_H
#define BACKEND_TRAFFIC_LAUNCHERS_H

#include "culprit/backend/traffic.h"
#include "launcher.h"

LAUNCHER launch_traffic_fill(cudaStream_t stream, const traffic_pattern *pattern, void *to);
LAUNCHER launch_traffic_verify(cudaStream_t stream, const traffic_pattern *pattern,
                               const void *data, traffic_tally *tally);

#endif
