/* The kernels behind the tensor, pattern and sm ops. */
#ifndef BACKEND_STRESS_LAUNCHERS_H
#define BACKEND_STRESS_LAUNCHERS_H

#include "culprit/backend/pattern.h"
#include "culprit/backend/sm.h"
#include "culprit/backend/tensor.h"
#include "launcher.h"

LAUNCHER launch_tensor(cudaStream_t stream, const tensor_call *call);
LAUNCHER launch_tensor_digest(cudaStream_t stream, culprit_dtype dtype, const void *values,
                              size_t bytes, tensor_digest *digest);
LAUNCHER launch_sweep(cudaStream_t stream, const pattern_sweep *sweep);
LAUNCHER launch_sm(cudaStream_t stream, const sm_work *work, sm_answer *answers, uint32_t blocks);

#endif
