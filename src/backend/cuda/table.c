#include "cuda_backend.h"

const culprit_backend *linked_backend(void) {
    static const culprit_backend backend = {
        .name = "cuda",
        .device = &cuda_device_ops,
        .comm = &cuda_comm_ops,
        .traffic = &cuda_traffic_ops,
    };
    return &backend;
}
