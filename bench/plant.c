#include "plant.h"

#include "culprit/backend/comm.h"
#include "culprit/backend/pattern.h"
#include "culprit/backend/sm.h"
#include "culprit/gemm_case.h"

#include <stdlib.h>

enum {
    TILE_ELEMENTS = 32
};

typedef struct {
    planted_fault fault;
    plant_outcome outcome;
    culprit_backend real;
} plant_state;

/* One call's output, and the part of it that is to be spoiled. */
typedef struct {
    char *data;
    size_t size, count; /* of its elements, gaps included */
    size_t position;
    size_t first, bytes;
    char *before; /* NULL for a call that is left alone */
} target;

static plant_state *state_of(const culprit_device *device) {
    return device->injection;
}

static bool is_stuck(plant_kind kind) {
    return kind == PLANT_STUCK_LOW || kind == PLANT_STUCK_HIGH;
}

static bool aim(culprit_device *device, target *at) {
    plant_state *state = state_of(device);
    plant_kind kind = state->fault.kind;
    state->outcome.width = 8 * (int)at->size;
    bool due = state->outcome.calls++ == state->fault.call || is_stuck(kind);
    if (!due || kind == PLANT_NOTHING)
        return true;
    size_t count = kind == PLANT_SKIP ? at->count : kind == PLANT_STALE ? TILE_ELEMENTS : 1;
    at->first = kind == PLANT_SKIP ? 0 : at->position;
    at->bytes = (count < at->count - at->first ? count : at->count - at->first) * at->size;
    at->before = allocate(at->bytes + sizeof(uint64_t), 1);
    return state->real.device->download(device, at->before, at->data + at->first * at->size,
                                        at->bytes);
}

static uint64_t spoiled(const planted_fault *fault, uint64_t bits, int width) {
    uint64_t mask = (uint64_t)1 << fault->bit % width;
    return fault->kind == PLANT_FLIP         ? bits ^ mask
           : fault->kind == PLANT_STUCK_LOW  ? bits & ~mask
           : fault->kind == PLANT_STUCK_HIGH ? bits | mask
                                             : low_bits(width);
}

static bool strike(culprit_device *device, target *at, bool worked) {
    if (!at->before)
        return worked;
    plant_state *state = state_of(device);
    plant_outcome *outcome = &state->outcome;
    char *place = at->data + at->first * at->size;
    char *right = allocate(at->bytes + sizeof(uint64_t), 1), *wrong = at->before;
    worked = worked && state->real.device->download(device, right, place, at->bytes);
    if (state->fault.kind < PLANT_STALE)
        *(uint64_t *)wrong = spoiled(&state->fault, *(uint64_t *)right, outcome->width);
    if (!outcome->changed && memcmp(right, wrong, at->bytes) != 0) {
        outcome->changed = true;
        outcome->position = at->position;
        outcome->right = *(uint64_t *)right;
        outcome->wrong = *(uint64_t *)wrong;
    }
    worked = worked && state->real.device->upload(device, place, wrong, at->bytes);
    free(right);
    free(wrong);
    return worked;
}

static target array_target(culprit_device *device, void *data, size_t size, size_t count) {
    return (target){.data = data,
                    .size = size,
                    .count = count,
                    .position = state_of(device)->fault.element % count};
}

static bool run_gemm(culprit_device *device, const gemm_plan *plan, const void *a, const void *b,
                     void *c) {
    const struct gemm_ops *real = state_of(device)->real.gemm;
    const gemm_shape *s = real->shape(plan);
    matrix_layout layout = gemm_layout(s, MATRIX_C);
    target at = array_target(device, c, dtype_size(s->output), s->m * s->n * s->batch);
    size_t element = at.position;
    at.position =
        element / (s->m * s->n) * s->stride_c + element / s->m % s->n * s->ldc + element % s->m;
    at.count = matrix_span(&layout);
    return strike(device, &at, aim(device, &at) && real->run(device, plan, a, b, c));
}

/* The group is of one, so every operation receives `count` elements. */
static bool run_comm(culprit_device *device, const comm_call *call) {
    const struct comm_ops *real = state_of(device)->real.comm;
    if (!call->receive || call->count == 0)
        return real->run(device, call);
    target at = array_target(device, call->receive, comm_type_size(call->type), call->count);
    return strike(device, &at, aim(device, &at) && real->run(device, call));
}

static bool run_sweep(culprit_device *device, const pattern_sweep *sweep) {
    const struct pattern_ops *real = state_of(device)->real.pattern;
    if (sweep->write.kind == PATTERN_NONE)
        return real->sweep(device, sweep);
    target at = array_target(device, sweep->block, sizeof(uint64_t), sweep->words);
    return strike(device, &at, aim(device, &at) && real->sweep(device, sweep));
}

static bool run_sm(culprit_device *device, const sm_work *work, sm_answer *answers,
                   uint32_t blocks) {
    size_t word = sizeof answers->exact, words = sizeof *answers / word;
    target at = array_target(device, answers, word, blocks);
    at.position = at.position * words + offsetof(sm_answer, exact) / word;
    at.count *= words;
    return strike(device, &at,
                  aim(device, &at) &&
                      state_of(device)->real.sm->run(device, work, answers, blocks));
}

typedef bool copy_function(culprit_device *device, void *to, const void *from, size_t bytes);

static bool copy_with(copy_function *real, culprit_device *device, void *to, const void *from,
                      size_t bytes) {
    target at = array_target(device, to, 1, bytes);
    return strike(device, &at, aim(device, &at) && real(device, to, from, bytes));
}

static bool run_upload(culprit_device *device, void *to, const void *from, size_t bytes) {
    return copy_with(state_of(device)->real.device->upload, device, to, from, bytes);
}

plant_outcome plant_run(bench_rig *rig, const culprit_case *spec, uint64_t seed,
                        planted_fault fault) {
    plant_state state = {.fault = fault, .real = rig->ops};
    struct gemm_ops gemm;
    struct comm_ops comm;
    struct pattern_ops pattern;
    struct sm_ops sm;
    struct device_ops device;
#define WRAP(table, call, wrapper)                                                                 \
    ((table) = *rig->ops.table, (table).call = (wrapper), rig->ops.table = &(table))
    if (fault.site == SITE_GEMM)
        WRAP(gemm, run, run_gemm);
    else if (fault.site == SITE_COMM)
        WRAP(comm, run, run_comm);
    else if (fault.site == SITE_PATTERN)
        WRAP(pattern, sweep, run_sweep);
    else if (fault.site == SITE_SM)
        WRAP(sm, run, run_sm);
    else
        WRAP(device, upload, run_upload);
#undef WRAP
    rig->device.injection = &state;
    state.outcome.result = rig_run(rig, spec, seed);
    rig->device.injection = NULL;
    rig->ops = state.real;
    return state.outcome;
}
