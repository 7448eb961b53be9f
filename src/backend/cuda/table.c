#include "cuda_backend.h"

const culprit_backend *linked_backend(void) {
    static const culprit_backend backend = {
        .name = "cuda",
        .device = &cuda_device_ops,
    };
    return &backend;
}
