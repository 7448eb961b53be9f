#include "standin_blas.h"

#include <stdlib.h>

/* Measured on a card of any real size; a small invented one gets a share instead. */
static const size_t TOO_LITTLE_FREE = (size_t)55 << 20;

static cublasStatus_t can_create(void) {
    if (standin_enter() != cudaSuccess || standin_sticky_error(true) != cudaSuccess)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    const standin_gpu *gpu = standin_current();
    size_t left = gpu->memory - gpu->used;
    return left <= TOO_LITTLE_FREE && left <= gpu->memory / 4 ? CUBLAS_STATUS_ALLOC_FAILED
                                                              : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    cublasStatus_t status = can_create();
    if (status == CUBLAS_STATUS_SUCCESS) {
        *handle = allocate(1, sizeof **handle);
        (*handle)->gpu = standin_current();
    }
    return status;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
    cublasStatus_t status = can_create();
    if (status == CUBLAS_STATUS_SUCCESS) {
        *lightHandle = allocate(1, sizeof **lightHandle);
        (*lightHandle)->gpu = standin_current();
    }
    return status;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    cublasStatus_t status = handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
    free(handle);
    return status;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
    cublasStatus_t status = lightHandle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
    free(lightHandle);
    return status;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    handle->stream = streamId;
    return CUBLAS_STATUS_SUCCESS;
}

#define NAME(status)                                                                               \
    case status:                                                                                   \
        return #status

const char *cublasGetStatusName(cublasStatus_t status) {
    switch (status) {
        NAME(CUBLAS_STATUS_SUCCESS);
        NAME(CUBLAS_STATUS_NOT_INITIALIZED);
        NAME(CUBLAS_STATUS_ALLOC_FAILED);
        NAME(CUBLAS_STATUS_INVALID_VALUE);
        NAME(CUBLAS_STATUS_ARCH_MISMATCH);
        NAME(CUBLAS_STATUS_EXECUTION_FAILED);
        NAME(CUBLAS_STATUS_NOT_SUPPORTED);
    default:
        return "CUBLAS_STATUS_INTERNAL_ERROR";
    }
}
