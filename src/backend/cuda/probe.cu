#include "launcher.h"

#undef NDEBUG
#include <assert.h>

static __global__ void probe(uint64_t question, uint64_t *answer) {
    *answer = ~question;
}

LAUNCHER launch_probe(cudaStream_t stream, uint64_t question, uint64_t *answer) {
    probe<<<1, 1, 0, stream>>>(question, answer);
    return cudaGetLastError();
}

static __global__ void sabotage(bool endless) {
    while (endless)
        __nanosleep(1000000);
    assert(!"planted by --inject");
}

LAUNCHER launch_sabotage(cudaStream_t stream, bool endless) {
    sabotage<<<1, 1, 0, stream>>>(endless);
    return cudaGetLastError();
}
