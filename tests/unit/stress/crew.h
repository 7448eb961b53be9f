/* Runs a check on the CPU back end, with a thread for each rank. A test plants its fault by
 * replacing entries in a rank's own copy of the back end's tables. */
#ifndef TESTS_CREW_H
#define TESTS_CREW_H

#include "checks.h"
#include "culprit/backend/comm.h"
#include "culprit/backend/pattern.h"
#include "culprit/backend/peer.h"
#include "culprit/backend/sm.h"
#include "culprit/backend/tensor.h"

enum {
    CREW_MOST = 8
};

typedef struct crew_member {
    culprit_host host; /* first, so that a host leads to its member */
    struct crew *crew;
    culprit_job job;
    culprit_device device;
    culprit_backend backend;
    struct device_ops device_ops;
    struct comm_ops comm_ops;
    struct gemm_ops gemm_ops;
    struct tensor_ops tensor_ops;
    struct pattern_ops pattern_ops;
    struct sm_ops sm_ops;
    struct peer_ops peer_ops;

    /* For the test's fault: it strikes in calls `from` to `until`, counted from 0. */
    long calls, from, until;
    int choice;

    text_buffer inbox[CREW_MOST];
    size_t read[CREW_MOST];
    culprit_event *events;
    size_t event_count;
    bool done; /* what the check's last part returned */
} crew_member;

typedef struct crew {
    int size;
    culprit_case spec;
    int32_t ranks[CREW_MOST], nodes[CREW_MOST];
    crew_member members[CREW_MOST];
} crew;

/* `keys` is as "steps=3 unit=fp32". Ranks are numbered from 10, so as not to be group indices. */
NEVER_NULL crew *crew_new(int size, const char *check, const char *keys);
void crew_run(crew *team);
void crew_free(crew *team);

static inline crew_member *member_of(const culprit_device *device) {
    return (crew_member *)device->host;
}

/* Counts a call, and says whether the member's fault strikes in it. */
bool crew_strikes(const culprit_device *device);
/* The first event of that kind whose text holds `words`, or NULL. */
const culprit_event *crew_event(const crew_member *member, culprit_event_kind kind,
                                const char *words);
/* Fails the test unless the member ended so, with `words` in its message. */
void crew_expect(const crew_member *member, culprit_status status, culprit_basis basis,
                 const char *words);
void crew_expect_pass(const crew_member *member);

#endif
