/* The handles of the stand-in cuBLAS and cuBLASLt. */
#ifndef STANDIN_BLAS_H
#define STANDIN_BLAS_H

#include "standin.h"

#include <cublasLt.h>
#include <cublas_v2.h>

struct cublasContext {
    const standin_gpu *gpu;
    cudaStream_t stream;
    cublasMath_t math_mode;
};

struct cublasLtContext {
    const standin_gpu *gpu;
};

#endif
