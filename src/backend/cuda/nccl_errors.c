/* From NCCL's status and last warning to the real cause. */
#include "cuda_comm.h"

#include <string.h>

static const struct {
    const char *phrase;
    culprit_cause cause;
    culprit_basis basis;
} WARNINGS[] = {
    {"Duplicate GPU detected", CAUSE_RANK_MAPPING, BASIS_SHARED},
    {"invalid device ordinal", CAUSE_RANK_MAPPING, BASIS_SHARED},
    {"Mismatched NCCL version", CAUSE_LIBRARY_MISMATCH, BASIS_SHARED},
    {"driver version is insufficient", CAUSE_DRIVER_MISMATCH, BASIS_OWN},
    {"no kernel image", CAUSE_ARCH_UNSUPPORTED, BASIS_OWN},
    {"invalid device function", CAUSE_ARCH_UNSUPPORTED, BASIS_OWN},
    {"uncorrectable ECC", CAUSE_GPU_HARDWARE, BASIS_OWN},
    {"out of memory", CAUSE_OUT_OF_MEMORY, BASIS_OWN},
    {"Failed to CUDA calloc", CAUSE_OUT_OF_MEMORY, BASIS_OWN},
    {"creating shared memory segment", CAUSE_HOST_LIMITS, BASIS_OWN},
    {"No space left on device", CAUSE_HOST_LIMITS, BASIS_OWN},
    {"Cannot allocate memory", CAUSE_HOST_LIMITS, BASIS_OWN},
    {"Too many open files", CAUSE_HOST_LIMITS, BASIS_OWN},
    {"no socket interface found", CAUSE_NETWORK, BASIS_OWN},
    {"NICs of only one link type", CAUSE_NETWORK, BASIS_SHARED},
    {"system not yet initialized", CAUSE_FABRIC, BASIS_SHARED},
    {"NVLink", CAUSE_FABRIC, BASIS_SHARED},
    {"NVLINK connected GPUs", CAUSE_FABRIC, BASIS_SHARED},
    {"MNNVL", CAUSE_FABRIC, BASIS_SHARED},
    {"NVLS", CAUSE_FABRIC, BASIS_SHARED},
};

static culprit_cause cause_of_status(ncclResult_t status) {
    switch (status) {
    case ncclSystemError:
    case ncclRemoteError:
        return CAUSE_NETWORK;
    case ncclInvalidArgument:
    case ncclInvalidUsage:
        return CAUSE_BAD_ARGUMENTS;
    default:
        return CAUSE_UNKNOWN;
    }
}

uint64_t nccl_last_warning(void) {
    const char *warning = ncclGetLastError(NULL);
    return hash_bytes(0, warning, strlen(warning));
}

bool nccl_succeeded(culprit_device *device, ncclResult_t status, const char *call) {
    if (status == ncclSuccess || status == ncclInProgress)
        return true;
    if (device->failure.cause != CAUSE_NONE)
        return false;
    bool is_news = nccl_last_warning() != cuda_of(device)->comm->old_warning;
    const char *warning = is_news ? ncclGetLastError(NULL) : "";
    size_t row = 0;
    while (row < COUNT_OF(WARNINGS) && !strstr(warning, WARNINGS[row].phrase))
        row++;
    bool known = row < COUNT_OF(WARNINGS);
    /* In parentheses, the library tells users to turn on its log, which is on. */
    const char *meaning = ncclGetErrorString(status);
    const char *advice = strstr(meaning, " (");
    int length = (int)(advice ? (size_t)(advice - meaning) : strlen(meaning));
    device_record_failure(device, known ? WARNINGS[row].cause : cause_of_status(status),
                          (int)status, "%.*s returned %d, %.*s%s%s", (int)strcspn(call, "("), call,
                          (int)status, length, meaning, warning[0] ? ": " : "", warning);
    device->failure.basis = known ? WARNINGS[row].basis : BASIS_SHARED;
    return false;
}
