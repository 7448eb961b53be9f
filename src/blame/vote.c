/* Ranks of one fingerprint vote on the digest of the same work. */
#include "blame.h"

#include <stdlib.h>

static int compare_ballots(const void *left, const void *right) {
    const blame_ballot *a = *(blame_ballot *const *)left, *b = *(blame_ballot *const *)right;
    if (a->fingerprint != b->fingerprint)
        return a->fingerprint < b->fingerprint ? -1 : 1;
    return (a->digest > b->digest) - (a->digest < b->digest);
}

static size_t count_equal(blame_ballot *const *sorted, size_t count) {
    size_t equal = 1;
    while (equal < count && sorted[equal]->digest == sorted[0]->digest)
        equal++;
    return equal;
}

/* The largest party wins, even below half: wrong digests do not agree by chance. */
static void decide(blame_ballot **sorted, size_t count) {
    size_t largest = 0, leaders = 0;
    uint64_t winner = 0;
    for (size_t at = 0, size; at < count; at += size) {
        size = count_equal(sorted + at, count - at);
        if (size > largest) {
            largest = size;
            leaders = 0;
            winner = sorted[at]->digest;
        }
        leaders += size == largest;
    }
    for (size_t at = 0, size; at < count; at += size) {
        size = count_equal(sorted + at, count - at);
        blame_vote_outcome outcome = count == 1       ? VOTE_NO_PEER
                                     : size < largest ? VOTE_OUTVOTED
                                     : leaders > 1    ? VOTE_TIED
                                                      : VOTE_AGREED;
        for (size_t i = at; i < at + size; i++) {
            sorted[i]->outcome = outcome;
            sorted[i]->majority = winner;
        }
    }
}

void blame_vote(blame_ballot *ballots, size_t count) {
    blame_ballot **sorted = allocate(count, sizeof(blame_ballot *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &ballots[i];
    qsort(sorted, count, sizeof(blame_ballot *), compare_ballots);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && sorted[end]->fingerprint == sorted[first]->fingerprint)
            end++;
        decide(sorted + first, end - first);
    }
    free(sorted);
}
