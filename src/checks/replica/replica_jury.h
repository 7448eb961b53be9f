/* Who recomputes whose micro-batch, and who is at fault when answers differ. Pure functions of what
 * every member has heard, so that all reach the same verdicts. Members are group indices. */
#ifndef CHECKS_REPLICA_JURY_H
#define CHECKS_REPLICA_JURY_H

#include "culprit/base.h"

/* What a member tells the others about a step. */
typedef struct {
    uint64_t own, witnessed;        /* hashes of the traces of its micro-batch, and of another's */
    uint64_t contribution, reduced; /* sums: the members' first ones add up to the second */
    uint64_t state;                 /* a hash of the weights and moments after the step */
    uint32_t doubts_itself;
    uint32_t last_step;
} step_report;

/* What it says after doing that step again. */
typedef struct {
    uint64_t contribution, reduced, state;
    uint64_t confesses; /* it has proof that it is wrong */
} testimony;

/* What it gets for a disputed micro-batch. */
typedef struct {
    uint64_t hash; /* of its trace */
    uint64_t confesses;
} jury_ballot;

typedef enum {
    FAULT_NONE,
    FAULT_CONFESSED,
    FAULT_COMPUTE_OUTVOTED,
    FAULT_REDUCE,
    FAULT_STATE_OUTVOTED,
    FAULT_STATE_TIED,
    FAULT_COMPUTE_TIED, /* the only one that leaves a member in the jury */
} jury_fault;

typedef struct {
    jury_fault fault;
    int other; /* whom it differs from; -1 for FAULT_CONFESSED and FAULT_REDUCE */
} jury_verdict;

typedef struct {
    uint64_t fingerprint;
    bool dismissed; /* its gradients are still averaged in, but nobody is compared with it */
    int bench_first, bench_size, seat; /* its like members are `seating[bench_first]` onwards */
} jury_member;

typedef struct {
    int size;
    jury_member *members;
    int *seating;
} replica_jury;

replica_jury jury_new(const uint64_t *fingerprints, int size);
void jury_free(replica_jury *jury);
int jury_remaining(const replica_jury *jury);

/* Whose micro-batch `member` recomputes in that round, and who recomputes the member's. Without a
 * like member, it is the member itself. */
int jury_charge(const replica_jury *jury, int member, uint64_t round);
int jury_witness(const replica_jury *jury, int member, uint64_t round);

typedef struct {
    uint64_t round;
    bool recomputed; /* else `own` and `witnessed` mean nothing */
    const step_report *reports;
    /* Only in an inquiry. */
    const testimony *testimonies;
    jury_verdict *verdicts;
} jury_case;

bool jury_content(const replica_jury *jury, const jury_case *step);

/* An inquiry takes these in order, and repeats the vote while it finds someone at fault. */
void jury_hear_confessions(const replica_jury *jury, const jury_case *step);
/* The owner of a micro-batch whose dispute a vote of the member's like ones could settle, or -1. */
int jury_dispute(const replica_jury *jury, const jury_case *step, int member);
bool jury_must_vote(const replica_jury *jury, const jury_case *step);
/* Returns whether the ballots found anyone at fault. */
bool jury_vote(const replica_jury *jury, const jury_case *step, const jury_ballot *ballots);
void jury_conclude(const replica_jury *jury, const jury_case *step);
/* Dismisses those at fault, which changes who witnesses whom. */
void jury_dismiss(replica_jury *jury, const jury_case *step);

#endif
