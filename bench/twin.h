/* A healthy second rank, in a child process on the same device, for the checks that need a peer. */
#ifndef BENCH_TWIN_H
#define BENCH_TWIN_H

#include "plant.h"

/* Call it before this process opens a device. The twin ends when this process does. */
void twin_start(void);
/* The case's joint part on both ranks, with the fault in this one. The result is the twin's where
 * only the twin failed. `keys` is the case, as rig_case takes it. */
plant_outcome twin_run(bench_rig *rig, const char *keys, uint64_t seed, planted_fault fault);

#endif
