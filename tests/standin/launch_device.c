#include "launcher.h"
#include "standin.h"

LAUNCHER launch_probe(cudaStream_t stream, uint64_t question, uint64_t *answer) {
    uint64_t *cell = STANDIN_ARRAY(answer, 1);
    if (standin_launch(stream))
        *cell = ~question;
    return cudaGetLastError();
}

LAUNCHER launch_sabotage(cudaStream_t stream, bool endless) {
    if (standin_launch(stream)) {
        if (endless)
            standin_spin();
        else
            standin_trap(cudaErrorAssert);
    }
    return cudaGetLastError();
}
