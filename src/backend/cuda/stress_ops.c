/* The tensor, pattern and sm ops, which are little more than their launchers. */
#include "cuda_backend.h"
#include "sm_math.h"
#include "stress_launchers.h"

static bool run_tensor(culprit_device *device, const tensor_call *call) {
    return LAUNCH(device, launch_tensor, call);
}

static bool add_to_digest(culprit_device *device, culprit_dtype dtype, const void *values,
                          size_t bytes, tensor_digest *digest) {
    return LAUNCH(device, launch_tensor_digest, dtype, values, bytes, digest);
}

const struct tensor_ops cuda_tensor_ops = {.run = run_tensor, .digest = add_to_digest};

static bool run_sweep(culprit_device *device, const pattern_sweep *sweep) {
    return LAUNCH(device, launch_sweep, sweep);
}

const struct pattern_ops cuda_pattern_ops = {.sweep = run_sweep};

static bool describe_sms(culprit_device *device, sm_layout *layout) {
    int bytes = 0;
    if (!CUDA_OK(device, cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                                cuda_of(device)->ordinal)))
        return false;
    *layout = (sm_layout){(uint32_t)device->info.sm_count, (uint32_t)bytes / sizeof(uint32_t)};
    return true;
}

static bool run_on_sms(culprit_device *device, const sm_work *work, sm_answer *answers,
                       uint32_t blocks) {
    return LAUNCH(device, launch_sm, work, answers, blocks);
}

const struct sm_ops cuda_sm_ops = {
    .layout = describe_sms,
    .run = run_on_sms,
    .known_answer = sm_known_answer,
};
