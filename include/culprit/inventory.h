/* What a rank tests, and the software that it tests it with. Plain data. */
#ifndef CULPRIT_INVENTORY_H
#define CULPRIT_INVENTORY_H

#include <stdint.h>

typedef struct {
    char uuid[96]; /* "GPU-..."; empty for a rank that has no device */
    char pci[20];  /* "0000:3b:00.0", in lower case; empty on the CPU back end */
    char model[96];
    int32_t capability; /* 90 for sm_90; 0 on the CPU back end */
    int32_t sm_count;
    uint64_t memory; /* bytes */
} culprit_device_info;

/* The variable in which the fault injector leaves a message for the kernel log's reader. */
#define PLANTED_KERNEL_MESSAGE "CULPRIT_PLANTED_KERNEL_MESSAGE"

/* A field is empty where it could not be read. */
typedef struct {
    char serial[32];
    char vbios[32];
    char driver[32];
    char libraries[1024];   /* a line a mapped file: "libcublas\t13.1.0.3\t/path" */
    char environment[1024]; /* sorted NAME=value lines, without those that differ by rank */
    char ports[256];        /* the node's active ports for traffic between GPUs: "mlx5_0:1,..." */
    char port_gpus[384];    /* for each, a GPU on its PCIe switch, or "-"; not in the run file */
} culprit_inventory;

#endif
