/* The runtime's last error, and the errors' names. */
#include "standin.h"

#define ERROR(name, text)                                                                          \
    { name, #name, text }

static const struct {
    cudaError_t code;
    const char *name, *text;
} ERRORS[] = {
    ERROR(cudaErrorUnknown, "unknown error"),
    ERROR(cudaErrorInvalidValue, "invalid argument"),
    ERROR(cudaErrorMemoryAllocation, "out of memory"),
    ERROR(cudaErrorInsufficientDriver, "the driver is insufficient"),
    ERROR(cudaErrorDevicesUnavailable, "busy or unavailable"),
    ERROR(cudaErrorNoDevice, "no device is detected"),
    ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
    ERROR(cudaErrorNoKernelImageForDevice, "no kernel image is available"),
    ERROR(cudaErrorECCUncorrectable, "uncorrectable ECC error"),
    ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    ERROR(cudaErrorNotReady, "device not ready"),
    ERROR(cudaErrorIllegalAddress, "illegal memory access"),
    ERROR(cudaErrorAssert, "device-side assert triggered"),
    ERROR(cudaErrorSystemNotReady, "system not yet initialized"),
    ERROR(cudaErrorSystemDriverMismatch, "unsupported driver combination"),
};

static cudaError_t last_error;

static size_t row_of(cudaError_t error) {
    size_t row = COUNT_OF(ERRORS) - 1;
    while (row > 0 && ERRORS[row].code != error)
        row--;
    return row;
}

const char *cudaGetErrorName(cudaError_t error) {
    return ERRORS[row_of(error)].name;
}

const char *cudaGetErrorString(cudaError_t error) {
    return ERRORS[row_of(error)].text;
}

cudaError_t standin_status(cudaError_t status) {
    if (status != cudaSuccess)
        last_error = status;
    return status;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}
