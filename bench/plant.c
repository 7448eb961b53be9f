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
    if (state->outcome.width < 8 * (int)at->size)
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
        *(uint64_t *)wrong = spoiled(&state->fault, *(uint64_t *)right, 8 * (int)at->size);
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

/* Timed unless `seconds` is NULL. */
static bool run_one_collective(culprit_device *device, const comm_call *call, double *seconds) {
    const struct comm_ops *real = state_of(device)->real.comm;
    bool from_all = call->operation == COMM_ALL_GATHER || call->operation == COMM_ALL_TO_ALL;
    size_t count = call->receive ? call->count * (from_all ? device->host->group.size : 1) : 0;
    target at = {0};
    if (count > 0)
        at = array_target(device, call->receive, comm_type_size(call->type), count);
    return strike(
        device, &at,
        (count == 0 || aim(device, &at)) &&
            (seconds ? real->run_timed(device, call, 1, seconds) : real->run(device, call)));
}

static bool run_comm(culprit_device *device, const comm_call *call) {
    return run_one_collective(device, call, NULL);
}

static bool run_timed(culprit_device *device, const comm_call *calls, size_t count,
                      double *seconds) {
    for (size_t i = 0; i < count; i++)
        if (!run_one_collective(device, &calls[i], seconds))
            return false;
    return true;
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

static bool run_upload(culprit_device *device, void *to, const void *from, size_t bytes) {
    target at = array_target(device, to, 1, bytes);
    return strike(device, &at,
                  aim(device, &at) &&
                      state_of(device)->real.device->upload(device, to, from, bytes));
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
        WRAP(comm, run, run_comm), comm.run_timed = run_timed;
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
