#ifndef BACKEND_TRAFFIC_KERNELS_H
#define BACKEND_TRAFFIC_KERNELS_H

#include "culprit/backend/traffic.h"

void kernel_traffic_fill(const traffic_pattern *pattern, void *to);
void kernel_traffic_verify(const traffic_pattern *pattern, const void *data, traffic_tally *tally);

#endif
