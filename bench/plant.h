/* Spoils what a device call wrote, and says whether that changed anything. Unlike --inject it can
 * aim at one call and one bit, and it works through copies, so on any back end. */
#ifndef BENCH_PLANT_H
#define BENCH_PLANT_H

#include "rig.h"

typedef enum {
    SITE_GEMM,    /* C */
    SITE_COMM,    /* what a collective received */
    SITE_PATTERN, /* the block that a sweep wrote */
    SITE_SM,      /* a block's answer */
    SITE_COPY,    /* what an upload wrote */
} plant_site;

typedef enum {
    PLANT_NOTHING,
    PLANT_FLIP,
    PLANT_STUCK_LOW, /* this and the next: in every call */
    PLANT_STUCK_HIGH,
    PLANT_NAN,   /* all bits set, which is one in every float format */
    PLANT_STALE, /* a run of elements keeps what it held before */
    PLANT_SKIP,  /* all of them do */
} plant_kind;

typedef struct {
    plant_site site;
    plant_kind kind;
    uint64_t call;    /* at the site, from 0 */
    uint64_t element; /* wrapped to the output */
    int bit;          /* wrapped to the element */
} planted_fault;

typedef struct {
    culprit_result result;
    uint64_t calls; /* at the site */
    int width;      /* bits in the widest element that they wrote */
    bool changed;
    uint64_t position, right, wrong; /* the first element changed, except by STALE and SKIP */
} plant_outcome;

plant_outcome plant_run(bench_rig *rig, const culprit_case *spec, uint64_t seed,
                        planted_fault fault);

#endif
