/* What every job does first, in a new process and one timed stage at a time. */
#include "culprit/backend/gemm.h"
#include "exchange.h"

#include <stdlib.h>
#include <string.h>

enum {
    SIDE = 64,
    ELEMENTS = SIDE * SIDE,
    MOST_BALLAST_BLOCKS = 64,
    SMALLEST_BALLAST = 1 << 20,
};

typedef struct {
    float a[ELEMENTS], b[ELEMENTS], c[ELEMENTS];
} first_product;

typedef struct {
    culprit_job *job;
    text_buffer times;
    double stage_began;
    first_product *product; /* device memory */
    void *ballast[MOST_BALLAST_BLOCKS];
} start_up;

/* Closes the time of the stage that has just run. */
static bool timed(start_up *start, bool done) {
    double now = clock_seconds();
    text_append(&start->times, "%s%s %.0f ms", start->times.text ? ", " : "",
                start->job->result.stage, (now - start->stage_began) * 1e3);
    start->stage_began = now;
    return done;
}

/* The last of a card's memory is in pieces, so a block that does not fit is halved. */
static bool take_ballast(start_up *start, size_t leave_free) {
    culprit_device *device = start->job->device;
    size_t left = 0, most = SIZE_MAX;
    job_stage(start->job, "ballast");
    for (size_t taken = 0; device->ops->device->free_memory(device, &left);) {
        size_t bytes = left > leave_free ? left - leave_free : 0;
        bytes = bytes < most ? bytes : most;
        if (bytes < SMALLEST_BALLAST || taken == MOST_BALLAST_BLOCKS) {
            job_note(start->job, "%zu MiB were free before the handle was made", left >> 20);
            return true;
        }
        if (device->ops->device->allocate(device, bytes, &start->ballast[taken])) {
            taken++;
            continue;
        }
        if (device->failure.cause != CAUSE_OUT_OF_MEMORY)
            return false;
        device->failure = (device_failure){0};
        most = bytes / 2;
    }
    return false;
}

/* Whole numbers of 9 bits, so that every sum is exact and fills most of a mantissa. */
static void check_product(culprit_job *job, const first_product *product) {
    job_mismatch mismatch = {0};
    for (int at = 0; at < ELEMENTS; at++) {
        int32_t sum = 0;
        for (int i = 0; i < SIDE; i++)
            sum += (int32_t)product->a[at % SIDE + i * SIDE] *
                   (int32_t)product->b[i + at / SIDE * SIDE];
        float exact = (float)sum;
        uint32_t expected = 0, actual = 0;
        memcpy(&expected, &exact, sizeof expected);
        memcpy(&actual, &product->c[at], sizeof actual);
        if (actual != expected && mismatch.count++ == 0)
            mismatch = (job_mismatch){1, 0, (uint64_t)at, expected, actual};
    }
    job->result.elements += ELEMENTS;
    if (mismatch.count > 0)
        job_wrong(job, BASIS_OWN, &mismatch, "the first GEMM got %d of %d elements wrong",
                  (int)mismatch.count, ELEMENTS);
}

static bool multiply(start_up *start) {
    culprit_job *job = start->job;
    culprit_device *device = job->device;
    first_product *on_host = allocate(1, sizeof *on_host), *on_device = start->product;
    for (int i = 0; i < ELEMENTS; i++) {
        uint64_t bits = hash_bytes(job->seed, &i, sizeof i);
        on_host->a[i] = (float)(1 + bits % 511);
        on_host->b[i] = (float)(1 + (bits >> 32) % 511);
    }
    const gemm_shape shape = {.api = GEMM_API_CLASSIC,
                              .input = DTYPE_FP32,
                              .output = DTYPE_FP32,
                              .m = SIDE,
                              .n = SIDE,
                              .k = SIDE,
                              .lda = SIDE,
                              .ldb = SIDE,
                              .ldc = SIDE,
                              .batch = 1};
    gemm_plan *plan = NULL;
    job_stage(job, "gemm");
    bool ran = timed(
        start,
        device->ops->device->upload(device, on_device, on_host, sizeof *on_host) &&
            device->ops->gemm->prepare(device, &shape, &plan) &&
            device->ops->gemm->run(device, plan, on_device->a, on_device->b, on_device->c) &&
            device->ops->device->download(device, on_host->c, on_device->c, sizeof on_host->c));
    if (ran)
        check_product(job, on_host);
    free(on_host);
    return device->ops->gemm->release(device, plan) && ran;
}

static bool start_device(start_up *start) {
    culprit_job *job = start->job;
    for (int stage = job->device->stages_done; stage <= DEVICE_STAGE_KERNEL; stage++)
        if (!timed(start, job_open_device(job, (device_stage)stage)))
            return false;
    const culprit_factor *leave_free = case_find(job->spec, "leave_free", false);
    return job->device->ops->device->allocate(job->device, sizeof *start->product,
                                              (void **)&start->product) &&
           (!leave_free || timed(start, take_ballast(start, (size_t)leave_free->number))) &&
           timed(start, job_open_device(job, DEVICE_STAGE_BLAS)) && multiply(start);
}

static bool alone(culprit_job *job) {
    if (job->shared_gpu && case_find(job->spec, "leave_free", false)) {
        job_fail(job, STATUS_UNSUPPORTED, CAUSE_NONE, BASIS_OWN,
                 "leave_free would starve the other ranks on a shared GPU");
        return true;
    }
    start_up start = {.job = job, .stage_began = clock_seconds()};
    bool started = start_device(&start);
    if (start.times.text)
        job_note(job, "%s", start.times.text);
    free(start.times.text);
    const struct device_ops *memory = job->device->ops->device;
    for (int i = 0; i < MOST_BALLAST_BLOCKS; i++)
        started &= memory->release(job->device, start.ballast[i]);
    return memory->release(job->device, start.product) && started;
}

static bool together(culprit_job *job) {
    if (!job_open_device(job, DEVICE_STAGE_KERNEL))
        return false;
    const exchange_shape shape = {COMM_ALL_REDUCE, COMM_INT32, SIDE, 0, "allreduce"};
    group_exchange exchange;
    double began = clock_seconds(), seconds = 0;
    bool ran = exchange_open(&exchange, job, SIDE * sizeof(int32_t), 1);
    double connected = clock_seconds();
    /* This process ends next, and NCCL may still be sending for a peer that has not finished. */
    uint64_t finished = 1;
    ran = ran && exchange_run(&exchange, &shape, 1, &seconds) && exchange_agree(job, &finished);
    if (ran && job->host->group.index == 0)
        job_note(job, "communicator of %d ranks %.0f ms, allreduce %.0f ms", job->host->group.size,
                 (connected - began) * 1e3, (clock_seconds() - connected) * 1e3);
    return exchange_close(&exchange) && ran;
}

const culprit_check check_init = {
    .name = "init", .opens_device = true, .alone = alone, .together = together};
