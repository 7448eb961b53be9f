#include "cpu_backend.h"
#include "cpu_kernels.h"
#include "tensor_math.h"

void kernel_tensor(const tensor_call *call) {
    const tensor_call copy = *call; /* which the stores to `out` cannot alias */
    for (int64_t row = 0; row < copy.rows; row++)
        tensor_row(&copy, row, 0);
}

void kernel_tensor_digest(culprit_dtype dtype, const void *values, size_t bytes,
                          tensor_digest *digest) {
    tensor_digest sum = *digest;
    for (size_t i = 0; i < bytes / 8; i++) {
        uint64_t word;
        memcpy(&word, (const char *)values + 8 * i, sizeof word);
        tensor_digest_word(&sum, dtype, i, word);
    }
    tensor_digest_tail(&sum, dtype, values, bytes);
    *digest = sum;
}

static bool run(culprit_device *device, const tensor_call *call) {
    kernel_tensor(call);
    device->host->progress(device->host);
    return true;
}

static bool add_to_digest(culprit_device *device, culprit_dtype dtype, const void *values,
                          size_t bytes, tensor_digest *digest) {
    (void)device;
    kernel_tensor_digest(dtype, values, bytes, digest);
    return true;
}

const struct tensor_ops cpu_tensor_ops = {.run = run, .digest = add_to_digest};
