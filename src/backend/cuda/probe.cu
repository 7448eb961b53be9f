#include "launcher.h"

static __global__ void probe(uint64_t question, uint64_t *answer) {
    *answer = ~question;
}

LAUNCHER launch_probe(cudaStream_t stream, uint64_t question, uint64_t *answer) {
    probe<<<1, 1, 0, stream>>>(question, answer);
    return cudaGetLastError();
}
