#include "cuda_backend.h"

const culprit_backend *linked_backend(void) {
    static const culprit_backend backend = {
        .name = "cuda",
        .device = &cuda_device_ops,
        .gemm = &cuda_gemm_ops,
        .operand = &cuda_operand_ops,
        .comm = &cuda_comm_ops,
        .traffic = &cuda_traffic_ops,
    };
    return &backend;
}
