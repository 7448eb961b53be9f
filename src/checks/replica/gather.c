#include "replica_training.h"

#include <stdlib.h>
#include <string.h>

/* Bruck's all-gather: what a member holds doubles each round, starting from its own. */
bool members_gather(culprit_host *host, const void *own, void *all, size_t bytes) {
    size_t size = (size_t)host->group.size, index = (size_t)host->group.index;
    char *held = allocate(size, bytes);
    memcpy(held, own, bytes);
    bool heard = true;
    for (size_t count = 1; heard && count < size; count *= 2) {
        size_t length = (count < size - count ? count : size - count) * bytes;
        heard = host->send(host, (int)((index + size - count) % size), held, length) &&
                host->receive(host, (int)((index + count) % size), held + count * bytes, length);
    }
    memcpy((char *)all + index * bytes, held, (size - index) * bytes);
    memcpy(all, held + (size - index) * bytes, index * bytes);
    free(held);
    return heard;
}
