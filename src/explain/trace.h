/* The GEMMs of a job, from the logs of cuBLASLt and cuBLAS. */
#ifndef EXPLAIN_TRACE_H
#define EXPLAIN_TRACE_H

#include "incident.h"

/* What a call had that a plan's case does not. */
enum {
    DROPPED_EPILOGUE = 1 << 0,
    DROPPED_BETA = 1 << 1,
    DROPPED_SCALES = 1 << 2,
    DROPPED_E5M2 = 1 << 3,
    DROPPED_COMPUTE = 1 << 4,
    DROPPED_POINTERS = 1 << 5,
    DROPPED_OUTPUT = 1 << 6,
    DROPPED_ROW_MAJOR = 1 << 7,
    DROPPED_STRIDES = 1 << 8,
    DROPPED_KINDS = 9,
};

typedef struct {
    uint64_t key;
    gemm_shape shape;
    unsigned dropped;
    uint64_t calls;
} traced_gemm;

typedef struct {
    uint64_t key;
    uint64_t calls;
    char why[200];
} left_out_call;

/* Takes a complete call, with its types still as the library's words. */
void trace_add(explain_reader *reader, traced_call *call, const rule_match *match);
void trace_leave_out(keyed_table *left_out, uint64_t calls, const char *format, ...) PRINTF_LIKE(3);
void trace_illegal(explain_reader *reader, const traced_call *call, const rule_match *match,
                   const char *why);

#endif
