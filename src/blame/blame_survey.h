/* What joint work says about its members: every pair and set that ran together in one case, and
 * the parts that their failures point at. */
#ifndef BLAME_SURVEY_H
#define BLAME_SURVEY_H

#include "blame_dossier.h"

typedef enum {
    SYMPTOM_FAILURE,
    SYMPTOM_SOCKETS, /* a fallback from InfiniBand */
    SYMPTOM_SLOW,
    SYMPTOM_COUNT
} survey_symptom;

/* A zone is the kind of path that a pair's traffic takes. Sets of them are bit masks. */
enum {
    ZONE_INSIDE,  /* one node */
    ZONE_OUTSIDE, /* two nodes, by whichever ports NCCL picks */
    ZONE_FIRST_PORT,
    ZONE_COUNT = 64,
};
#define ZONE_BIT(zone) ((uint64_t)1 << (zone))
#define ZONES_OUTWARD (~ZONE_BIT(ZONE_INSIDE))

/* A try that was cut short is neither a pass nor a failure. */
typedef struct {
    uint32_t tries, passes, fails;
} survey_count;

enum {
    BLAMED_ON_NOBODY = -1,
    BLAMED_ON_PATH = -2,
};

typedef struct {
    int32_t a, b; /* a < b */
    uint8_t zone, cause;
    survey_count count;
    float rate, limit;
    int32_t blamed_on; /* a rank, or one of the above */
    bool planned;
    bool off_network; /* NCCL said that it went by NVLink, PCIe or host memory */
    bool lags_few;    /* it is slow only beside a minority of like pairs */
    bool unsettled;   /* it failed, and more retests could tell why */
} survey_pair;

typedef struct {
    rank_span members; /* one, or more than two, in the order of their nodes */
    uint64_t hash;
    survey_count count;
    uint8_t cause;
    bool open;                 /* it failed, and holds no suspect */
    bool outermost, innermost; /* among the open sets that overlap it */
} survey_set;

typedef struct {
    bool member;
    bool own;    /* it failed by itself, which explains what its peers saw */
    bool passed; /* in some pair or set */
    uint64_t pass_zones, fail_zones;
    bool convicted, sure;
    bool outward; /* convicted only in traffic that leaves its node: its port, more than its GPU */
    bool with_node; /* all its siblings are convicted too */
    uint64_t guilty_zones;
    uint8_t cause;
    bool aside;     /* without it, the others should pass */
    bool excluded;  /* and the evidence is firm enough to keep it out */
    bool for_pairs; /* but not out of `links`, which can name its port or link */
} survey_rank;

typedef enum {
    CLAIM_LINK,
    CLAIM_NODE_LINK,  /* every pair between two nodes */
    CLAIM_RAIL,       /* every pair pinned to one port name */
    CLAIM_BOUNDARY,   /* these nodes reach each other, and no others */
    CLAIM_SET,        /* they fail together, and their parts pass */
    CLAIM_UNRESOLVED, /* retests did not reproduce it, or did not run */
    CLAIM_ALL_OUTWARD,
    CLAIM_ALL_TOGETHER, /* any large enough set */
    CLAIM_ALL_PAIRS,
} claim_kind;

/* A failure that belongs to no single rank. */
typedef struct {
    claim_kind kind;
    survey_symptom symptom;
    size_t case_index;
    rank_span ranks; /* ascending */
    culprit_cause cause;
    bool sure;
    survey_count count;
    double luck;        /* of a link: the chance that an end's failures all fell on it */
    double rate, limit; /* 0 unless it is slow */
    char port[32];
} survey_claim;

typedef struct {
    const dossier *file;
    size_t case_index;
    survey_symptom symptom;
    survey_rank *ranks; /* NULL when nothing showed the symptom */
    size_t member_count;
    survey_pair *pairs;
    size_t pair_count;
    survey_pair **incident; /* each rank's pairs, from `incident_start[rank]` */
    size_t *incident_start;
    survey_set *sets; /* by hash */
    size_t set_count;
    const char *ports[ZONE_COUNT];
    double rate, limit;    /* of the whole group, where that was too slow */
    int32_t *island;       /* by node: equal for nodes joined by traffic that passed */
    int32_t mainland;      /* the largest island */
    bool mainland_is_most; /* of the nodes */
    bool everywhere;       /* no part stands out */
    survey_claim *claims;
    size_t claim_count;
} survey;

#define FOR_EACH_PAIR_OF(map, rank, at)                                                            \
    for (survey_pair * *(at) = (map)->incident + (map)->incident_start[rank];                      \
         (at) < (map)->incident + (map)->incident_start[(rank) + 1]; (at)++)

static inline int32_t survey_partner(const survey_pair *pair, int32_t rank) {
    return pair->a == rank ? pair->b : pair->a;
}

static inline void survey_count_add(survey_count *sum, survey_count more) {
    sum->tries += more.tries;
    sum->passes += more.passes;
    sum->fails += more.fails;
}

static inline bool survey_is_open(const survey_pair *pair) {
    return pair->count.fails > 0 && pair->blamed_on == BLAMED_ON_NOBODY;
}

/* Gathers the observations. `own` says, by rank, who failed by itself in the joint part. */
survey survey_gather(const dossier *file, size_t case_index, survey_symptom symptom,
                     const culprit_cell *cells, const bool *own);
void survey_free(survey *map);

/* Whether the case shows the symptom at all; sets `rate` and `limit`. */
bool survey_shows(survey *map, const culprit_cell *cells);
bool survey_uses_sockets(const culprit_link *link);
/* Turns the passes of pairs that are too slow into failures. */
void survey_judge_rates(survey *map);

/* Whether a failure of joint work says nothing about the rank that reports it. */
bool survey_is_shared(culprit_cause cause, culprit_basis basis);

/* A rank's pairs in those zones, without the failures that other parts are blamed for. */
survey_count survey_tally(const survey *map, int32_t rank, uint64_t zones);
/* Counts distinct pairs, not their tries. */
survey_count survey_between(const survey *map, int32_t node, int32_t other_node);
/* Of a pair or a set; all zero if it never ran. */
survey_count survey_lookup(const survey *map, rank_span members);
size_t survey_members_on(const survey *map, int32_t node);
/* The tries and passes of a pair's end with other partners, on paths as like it as there are. */
survey_count survey_elsewhere(const survey *map, const survey_pair *pair, int32_t end);

/* The steps of the judgement, in their order. */
void survey_find_boundaries(survey *map);
void survey_convict(survey *map);
void survey_claim_the_rest(survey *map);

/* Takes the ranks over. */
survey_claim *survey_add_claim(survey *map, claim_kind kind, rank_span ranks);
void survey_blame_path(survey_pair *pair, survey_claim *claim);

/* Luck that small is taken as proof that a fault lies in the narrower of two parts. */
#define SURVEY_PROOF (1.0 / 900)
/* A link is picked for having failed, among many pairs, so confirming it takes more. */
#define SURVEY_LINK_PROOF (1.0 / 10000)

#endif
