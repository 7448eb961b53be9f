/* One --inject spec, parsed. docs/inject.md has the syntax. */
#ifndef BACKEND_FAULT_H
#define BACKEND_FAULT_H

#include "culprit/backend/device.h"
#include "inject.h"

typedef enum {
    FAULT_FLIP,
    FAULT_NAN,
    FAULT_SKIP,
    FAULT_STALE, /* the last that changes data */
    FAULT_SLOW,
    FAULT_HANG, /* the first that stops the call */
    FAULT_CRASH,
    FAULT_ERROR,
    FAULT_ASSERT,
    FAULT_SPIN,
    FAULT_XID,  /* a message in the kernel log, as `health` reads it; it stops nothing */
    FAULT_LINK, /* a cut one; other bad links are a flip or slowness with `on_link` */
} fault_kind;

typedef enum {
    SITE_AUTO,
    SITE_GEMM,
    SITE_TENSOR,
    SITE_PATTERN,
    SITE_SM,
    SITE_PEER,
    SITE_COPY,
    SITE_COMM, /* the last with an output */
    SITE_WAIT,
    SITE_OPEN, /* plus a device_stage */
    SITE_START = SITE_OPEN + DEVICE_STAGE_COUNT,
} fault_site;

typedef enum {
    WHEN_ALWAYS,
    WHEN_STUCK,
    WHEN_ONCE,
} fault_when;

enum {
    FAULT_MAX_FACTORS = 16
};

typedef struct {
    const char *key, *value; /* "~" for unset */
    bool is_env;
} fault_factor;

/* Its strings point into `words`, so it must not be moved. A NULL list or a -1 matches all. */
typedef struct {
    char text[INJECT_MAX_LENGTH + 1], words[INJECT_MAX_LENGTH + 1];
    fault_kind kind;
    fault_site site;
    const char *ranks, *nodes, *checks, *port;
    fault_factor factors[FAULT_MAX_FACTORS];
    size_t factor_count;
    int64_t sm;
    int unit;

    bool on_link, one_way;
    const char *peer_ranks, *peer_nodes; /* the far end */

    fault_when when;
    double rate;
    int64_t after;

    int64_t bit; /* -1: by the element's width */
    double by;
    int signal;
    culprit_cause cause;
    int64_t code;
} planted_fault;

MUST_CHECK bool fault_parse(const char *spec, planted_fault *fault, culprit_error *error);

/* Lists are joined by '+'. */
bool fault_lists_rank(const char *list, int32_t rank);
bool fault_lists_name(const char *list, const char *name);

#endif
