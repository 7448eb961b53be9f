/* The kernels behind the tensor and pattern ops. */
#ifndef BACKEND_CPU_KERNELS_H
#define BACKEND_CPU_KERNELS_H

#include "culprit/backend/pattern.h"
#include "culprit/backend/tensor.h"

void kernel_tensor(const tensor_call *call);
void kernel_tensor_digest(culprit_dtype dtype, const void *values, size_t bytes,
                          tensor_digest *digest);
void kernel_sweep(const pattern_sweep *sweep);

#endif
