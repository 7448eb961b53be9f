#include "cpu_backend.h"
#include "traffic_kernels.h"
#include "traffic_values.h"

void kernel_traffic_fill(const traffic_pattern *pattern, void *to) {
    for (uint64_t i = 0; i < pattern->count; i++)
        traffic_store(pattern, to, i);
}

void kernel_traffic_verify(const traffic_pattern *pattern, const void *data, traffic_tally *tally) {
    for (uint64_t i = 0; i < pattern->count; i++, tally->checked++) {
        uint64_t expected = traffic_bits(pattern, i), actual = traffic_load(pattern, data, i);
        if (actual != expected && tally->wrong++ == 0) {
            tally->position = i;
            tally->expected = expected;
            tally->actual = actual;
        }
    }
}

static bool fill(culprit_device *device, const traffic_pattern *pattern, void *to) {
    kernel_traffic_fill(pattern, to);
    device->host->progress(device->host);
    return true;
}

static bool verify(culprit_device *device, const traffic_pattern *pattern, const void *data,
                   traffic_tally *tally) {
    kernel_traffic_verify(pattern, data, tally);
    device->host->progress(device->host);
    return true;
}

const struct traffic_ops cpu_traffic_ops = {.fill = fill, .verify = verify};
