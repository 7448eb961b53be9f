/* What the machine says about itself, apart from the checks' own work. */
#ifndef HEALTH_HEALTH_H
#define HEALTH_HEALTH_H

#include "culprit/inventory.h"
#include "culprit/result.h"

/* Fills `driver`, `libraries` (the files mapped into this process), `environment` and `ports`.
 * Reads files only, never NVML, so it cannot hang. */
void health_take_inventory(culprit_inventory *inventory);

/* Whether the NVIDIA libraries mapped into this process clash; if so, says how. */
bool health_libraries_clash(char *reason, size_t size);

/* `culprit-monitor UUID INTERVAL_SECONDS` writes these to its standard output: one identity, then
 * samples, until it is killed. Where NVML cannot be used it writes a blind spot and exits. */
typedef struct {
    enum {
        MONITOR_IDENTITY,
        MONITOR_SAMPLE,
        MONITOR_BLIND_SPOT,
    } kind;
    char serial[32], vbios[32], driver[32];
    culprit_sample sample; /* the reader sets `time` */
    char text[160];
} monitor_record;

#endif
