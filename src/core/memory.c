#include "culprit/base.h"

#include <stdio.h>
#include <stdlib.h>

static void *or_exit(void *block) {
    if (!block) {
        fputs("culprit: out of host memory\n", stderr);
        _Exit(EXIT_INCOMPLETE);
    }
    return block;
}

void *allocate(size_t count, size_t size) {
    return or_exit(calloc(count ? count : 1, size ? size : 1));
}

void *reallocate(void *block, size_t count, size_t size) {
    return or_exit(reallocarray(block, count ? count : 1, size ? size : 1));
}

void *grow(void *array, size_t count, size_t size) {
    bool full = (count & (count - 1)) == 0;
    return full ? reallocate(array, count ? 2 * count : 1, size) : array;
}
