#include "replica_jury.h"

#include <stdlib.h>

static int by_bench(const void *first, const void *second, void *members) {
    int a = *(const int *)first, b = *(const int *)second;
    const jury_member *left = (jury_member *)members + a, *right = (jury_member *)members + b;
    if (left->dismissed != right->dismissed)
        return left->dismissed ? 1 : -1;
    if (left->fingerprint != right->fingerprint)
        return left->fingerprint < right->fingerprint ? -1 : 1;
    return a - b;
}

static bool alike(const jury_member *a, const jury_member *b) {
    return !a->dismissed && !b->dismissed && a->fingerprint == b->fingerprint;
}

static void seat(replica_jury *jury) {
    jury_member *members = jury->members;
    int *seating = jury->seating;
    qsort_r(seating, (size_t)jury->size, sizeof *seating, by_bench, members);
    for (int first = 0, end; first < jury->size; first = end) {
        end = first + 1;
        while (end < jury->size && alike(&members[seating[first]], &members[seating[end]]))
            end++;
        for (int at = first; at < end; at++) {
            members[seating[at]].bench_first = first;
            members[seating[at]].bench_size = end - first;
            members[seating[at]].seat = at - first;
        }
    }
}

replica_jury jury_new(const uint64_t *fingerprints, int size) {
    replica_jury jury = {size, allocate((size_t)size, sizeof *jury.members),
                         allocate((size_t)size, sizeof *jury.seating)};
    for (int member = 0; member < size; member++) {
        jury.members[member].fingerprint = fingerprints[member];
        jury.seating[member] = member;
    }
    seat(&jury);
    return jury;
}

void jury_free(replica_jury *jury) {
    free(jury->members);
    free(jury->seating);
}

int jury_remaining(const replica_jury *jury) {
    int count = 0;
    for (int member = 0; member < jury->size; member++)
        count += !jury->members[member].dismissed;
    return count;
}

/* The distance along the bench goes through all values but 0 as the rounds pass. */
static int neighbour(const replica_jury *jury, int member, uint64_t round, int direction) {
    const jury_member *own = &jury->members[member];
    if (own->bench_size == 1)
        return member;
    int distance = 1 + (int)(round % (uint64_t)(own->bench_size - 1));
    int place = (own->seat + own->bench_size + direction * distance) % own->bench_size;
    return jury->seating[own->bench_first + place];
}

int jury_charge(const replica_jury *jury, int member, uint64_t round) {
    return neighbour(jury, member, round, 1);
}

int jury_witness(const replica_jury *jury, int member, uint64_t round) {
    return neighbour(jury, member, round, -1);
}

static bool disputed(const replica_jury *jury, const jury_case *step, int owner) {
    int witness = jury_witness(jury, owner, step->round);
    return step->recomputed && step->reports[owner].own != step->reports[witness].witnessed;
}

bool jury_content(const replica_jury *jury, const jury_case *step) {
    uint64_t sum = 0;
    for (int member = 0; member < jury->size; member++)
        sum += step->reports[member].contribution;
    const step_report *first = &step->reports[jury->seating[0]]; /* the dismissed sit last */
    for (int member = 0; member < jury->size; member++) {
        const step_report *report = &step->reports[member];
        if (!jury->members[member].dismissed &&
            (report->doubts_itself || disputed(jury, step, member) || report->reduced != sum ||
             report->state != first->state))
            return false;
    }
    return true;
}

static bool trusted(const replica_jury *jury, const jury_case *step, int member) {
    jury_fault fault = step->verdicts[member].fault;
    return !jury->members[member].dismissed && (fault == FAULT_NONE || fault == FAULT_COMPUTE_TIED);
}

/* A dispute is explained once either side of it has been found at fault, for whatever. */
static bool unexplained(const replica_jury *jury, const jury_case *step, int owner) {
    return disputed(jury, step, owner) && trusted(jury, step, owner) &&
           trusted(jury, step, jury_witness(jury, owner, step->round));
}

void jury_hear_confessions(const replica_jury *jury, const jury_case *step) {
    for (int member = 0; member < jury->size; member++) {
        bool confesses = step->testimonies[member].confesses;
        step->verdicts[member] = (jury_verdict){confesses ? FAULT_CONFESSED : FAULT_NONE, -1};
    }
}

int jury_dispute(const replica_jury *jury, const jury_case *step, int member) {
    const jury_member *own = &jury->members[member];
    int voters = 0, owner = -1;
    for (int at = own->bench_first; at < own->bench_first + own->bench_size; at++) {
        voters += trusted(jury, step, jury->seating[at]);
        if (owner < 0 && unexplained(jury, step, jury->seating[at]))
            owner = jury->seating[at];
    }
    return voters >= 3 ? owner : -1;
}

bool jury_must_vote(const replica_jury *jury, const jury_case *step) {
    for (int member = 0; member < jury->size; member++)
        if (jury->members[member].seat == 0 && jury_dispute(jury, step, member) >= 0)
            return true;
    return false;
}

typedef struct {
    int leader, dissenter; /* -1 where there is none */
    bool decided;          /* more than half agree with the leader */
} vote_count;

/* Boyer and Moore's majority vote, among the trusted of `count` members. */
static vote_count count_votes(const replica_jury *jury, const jury_case *step, const int *members,
                              int count, const jury_ballot *ballots) {
    vote_count votes = {-1, -1, false};
    int lead = 0, margin = 0;
    for (const int *member = members; member < members + count; member++) {
        if (!trusted(jury, step, *member))
            continue;
        votes.leader = lead == 0 ? *member : votes.leader;
        lead += ballots[*member].hash == ballots[votes.leader].hash ? 1 : -1;
    }
    for (const int *member = members; member < members + count; member++) {
        if (!trusted(jury, step, *member))
            continue;
        bool agrees = ballots[*member].hash == ballots[votes.leader].hash;
        margin += agrees ? 1 : -1;
        votes.dissenter = agrees ? votes.dissenter : *member;
    }
    votes.decided = margin > 0;
    return votes;
}

static bool vote_on_bench(const replica_jury *jury, const jury_case *step, const int *bench,
                          int count, const jury_ballot *ballots) {
    bool found = false;
    for (const int *member = bench; member < bench + count; member++)
        if (trusted(jury, step, *member) && ballots[*member].confesses) {
            step->verdicts[*member] = (jury_verdict){FAULT_CONFESSED, -1};
            found = true;
        }
    vote_count votes = count_votes(jury, step, bench, count, ballots);
    for (const int *member = bench; votes.decided && member < bench + count; member++)
        if (trusted(jury, step, *member) && ballots[*member].hash != ballots[votes.leader].hash) {
            step->verdicts[*member] = (jury_verdict){FAULT_COMPUTE_OUTVOTED, votes.leader};
            found = true;
        }
    return found;
}

bool jury_vote(const replica_jury *jury, const jury_case *step, const jury_ballot *ballots) {
    bool found = false;
    for (int member = 0; member < jury->size; member++) {
        const jury_member *first = &jury->members[member];
        if (first->seat == 0 && jury_dispute(jury, step, member) >= 0)
            found |= vote_on_bench(jury, step, jury->seating + first->bench_first,
                                   first->bench_size, ballots);
    }
    return found;
}

/* Either look at the contributions will do: a faulty member's may be wrong in one of them. */
static void judge_reduce(const replica_jury *jury, const jury_case *step) {
    uint64_t first_sum = 0, second_sum = 0;
    for (int member = 0; member < jury->size; member++) {
        first_sum += step->reports[member].contribution;
        second_sum += step->testimonies[member].contribution;
    }
    for (int member = 0; member < jury->size; member++) {
        uint64_t reduced = step->testimonies[member].reduced;
        if (trusted(jury, step, member) && reduced != first_sum && reduced != second_sum)
            step->verdicts[member] = (jury_verdict){FAULT_REDUCE, -1};
    }
}

/* An update has the same bits on any device, so here all members vote together. */
static void judge_state(const replica_jury *jury, const jury_case *step) {
    jury_ballot *ballots = allocate((size_t)jury->size, sizeof *ballots);
    for (int member = 0; member < jury->size; member++)
        ballots[member].hash = step->testimonies[member].state;
    vote_count votes = count_votes(jury, step, jury->seating, jury->size, ballots);
    for (int member = 0; votes.dissenter >= 0 && member < jury->size; member++) {
        bool agrees = ballots[member].hash == ballots[votes.leader].hash;
        if (trusted(jury, step, member) && !(votes.decided && agrees))
            step->verdicts[member] =
                (jury_verdict){votes.decided ? FAULT_STATE_OUTVOTED : FAULT_STATE_TIED,
                               agrees ? votes.dissenter : votes.leader};
    }
    free(ballots);
}

void jury_conclude(const replica_jury *jury, const jury_case *step) {
    judge_reduce(jury, step);
    judge_state(jury, step);
    for (int owner = 0; owner < jury->size; owner++) {
        int witness = jury_witness(jury, owner, step->round);
        if (unexplained(jury, step, owner)) {
            step->verdicts[owner] = (jury_verdict){FAULT_COMPUTE_TIED, witness};
            step->verdicts[witness] = (jury_verdict){FAULT_COMPUTE_TIED, owner};
        }
    }
}

void jury_dismiss(replica_jury *jury, const jury_case *step) {
    for (int member = 0; member < jury->size; member++)
        jury->members[member].dismissed = !trusted(jury, step, member);
    seat(jury);
}
