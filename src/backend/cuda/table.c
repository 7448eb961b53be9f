#include "cuda_backend.h"

const culprit_backend *linked_backend(void) {
    static const culprit_backend backend = {
        .name = "cuda",
        .device = &cuda_device_ops,
        .gemm = &cuda_gemm_ops,
        .operand = &cuda_operand_ops,
        .comm = &cuda_comm_ops,
        .traffic = &cuda_traffic_ops,
        .tensor = &cuda_tensor_ops,
        .pattern = &cuda_pattern_ops,
        .sm = &cuda_sm_ops,
        .peer = &cuda_peer_ops,
    };
    return &backend;
}
