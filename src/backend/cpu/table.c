#include "cpu_backend.h"

const culprit_backend *linked_backend(void) {
    static const culprit_backend backend = {
        .name = "cpu",
        .device = &cpu_device_ops,
        .gemm = &cpu_gemm_ops,
        .operand = &cpu_operand_ops,
        .comm = &cpu_comm_ops,
        .traffic = &cpu_traffic_ops,
        .tensor = &cpu_tensor_ops,
        .pattern = &cpu_pattern_ops,
        .sm = &cpu_sm_ops,
        .peer = &cpu_peer_ops,
    };
    return &backend;
}
