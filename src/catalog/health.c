#include "catalog.h"

#include <string.h>

static const catalog_key keys[] = {
    {"pcie_width", KEY_COUNT, 1, 32, NULL, "like GPUs' width", "the fewest PCIe lanes under load"},
    {"pcie_generation", KEY_COUNT, 1, 9, NULL, "like GPUs' generation",
     "the lowest PCIe generation under load"},
    {"nvlinks", KEY_COUNT, 1, 36, NULL, "as many as like GPUs", "the fewest active NVLinks a GPU"},
    {"ports", KEY_COUNT, 1, 32, NULL, "those active on like nodes",
     "the fewest active InfiniBand or RoCE ports a node, counting those that reach `port_rate`"},
    {"port_rate", KEY_NUMBER, 1, 1e5, NULL, "the same port's on like nodes",
     "the lowest rate of an active port, in Gb/s"},
    {"corrected_ecc", KEY_NUMBER, 0, 1e12, NULL, "100", "the most corrected ECC errors a minute"},
    {"pcie_replays", KEY_NUMBER, 0, 1e12, NULL, "80", "the most PCIe replays a minute"},
    {"nvlink_errors", KEY_NUMBER, 0, 1e12, NULL, "1000",
     "the most replays, and the most CRC errors, a minute on one NVLink"},
    {"port_errors", KEY_NUMBER, 0, 1e12, NULL, "10",
     "the most symbol errors, and the most bad packets, a minute on one port"},
    {"exclusive", KEY_SWITCH, 0, 0, NULL, "false",
     "another process on the GPU is a fault, and not only a blind spot"},
    {"history", KEY_TIME, 0, 1e9, NULL, "0s",
     "hardware Xids from this long before the run also count"},
    {"load", KEY_TIME, 0, 3600, NULL, "500ms",
     "how long to copy to and from the GPU before its PCIe link is read"},
    {"wait", KEY_TIME, 0.1, 3600, NULL, "30s",
     "how long NVML or an adapter may take to answer, before it counts as a blind spot"},
    {NULL, KEY_COUNT, 0, 0, NULL, NULL, NULL},
};

static double estimate(const culprit_case *spec, const char *backend) {
    return strcmp(backend, "cpu") == 0 ? 0.1 : 1 + case_number(spec, "load", 0.5);
}

const catalog_check catalog_health = {
    .name = "health",
    .summary = "what the driver, the adapters and the kernel log report: ECC, links and Xids",
    .parts = PART_ALONE,
    .keys = keys,
    .estimate = estimate,
};
