#include "gemm_pace.h"

#include <math.h>

/* Long beside the host's delays, and short beside any timeout. */
static const double BURST_SECONDS = 0.05;
static const double MOST_IN_A_BURST = 1024;

static bool collect(gemm_pace *pace, int burst) {
    culprit_device *device = pace->job->device;
    double count = (double)pace->queued[burst], seconds = 0;
    if (count == 0)
        return true;
    if (!device->ops->device->wait_mark(device, 2 * burst + 1) ||
        !device->ops->device->seconds_between(device, 2 * burst, 2 * burst + 1, &seconds))
        return false;
    job_measure(pace->job, &pace->meter, count * pace->work, seconds);
    pace->queued[burst] = 0;
    pace->each = seconds / count;
    double now = device->host->clock(device->host);
    pace->busy_until = fmin(pace->busy_until, now + (double)pace->queued[!burst] * pace->each);
    return true;
}

bool pace_drain(gemm_pace *pace) {
    return collect(pace, pace->next) && collect(pace, !pace->next);
}

bool pace_await(gemm_pace *pace, double deadline, uint64_t *count) {
    culprit_host *host = pace->job->host;
    while (!host->cancelled(host)) {
        double start = fmax(host->clock(host), pace->busy_until);
        double phase = pace->period > 0 ? start - pace->period * floor(start / pace->period) : 0;
        double on_for = pace->period > 0 ? pace->period * pace->duty - phase : INFINITY;
        double room = fmin(BURST_SECONDS, fmin(deadline - start, on_for));
        if (room > 0) {
            double fitting = pace->each > 0 ? floor(room / pace->each) : 1;
            *count = (uint64_t)fmax(1, fmin(fitting, MOST_IN_A_BURST));
            return true;
        }
        if (pace->queued[0] || pace->queued[1]) { /* `start` was only an estimate */
            if (!pace_drain(pace))
                return false;
        } else if (start >= deadline) {
            *count = 0;
            return true;
        } else {
            clock_sleep(fmin(BURST_SECONDS, fmin(deadline - start, pace->period - phase)));
            host->progress(host); /* the pause is the work here */
        }
    }
    return false;
}

bool pace_begin(gemm_pace *pace, uint64_t count) {
    culprit_device *device = pace->job->device;
    pace->queued[pace->next] = count;
    pace->busy_until =
        fmax(pace->busy_until, device->host->clock(device->host)) + (double)count * pace->each;
    return device->ops->device->mark(device, 2 * pace->next);
}

bool pace_end(gemm_pace *pace) {
    culprit_device *device = pace->job->device;
    if (!device->ops->device->mark(device, 2 * pace->next + 1))
        return false;
    pace->next = !pace->next;
    return collect(pace, pace->next);
}
