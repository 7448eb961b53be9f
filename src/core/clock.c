#include "culprit/base.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

static double read_clock(clockid_t clock) {
    struct timespec now;
    if (clock_gettime(clock, &now) != 0)
        abort(); /* no deadline can be kept without a clock */
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double clock_seconds(void) {
    return read_clock(CLOCK_MONOTONIC);
}

double clock_unix(void) {
    return read_clock(CLOCK_REALTIME);
}

void clock_sleep(double seconds) {
    if (!(seconds > 0))
        return;
    time_t whole = (time_t)seconds;
    struct timespec left = {whole, (long)(1e9 * (seconds - (double)whole))};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}
