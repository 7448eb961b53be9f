/* The parts of the device table that find, open and close a GPU. */
#ifndef BACKEND_CUDA_OPEN_H
#define BACKEND_CUDA_OPEN_H

#include "cuda_backend.h"

bool cuda_list(culprit_device *device, culprit_device_info *found, size_t capacity, size_t *count);
bool cuda_open(culprit_device *device, device_stage stage);
bool cuda_close(culprit_device *device);

#endif
