/* Invented clusters with planted faults, run through the real blame code.
 *
 * A fault is described by where it sits and what it does to work that passes through it. Nothing
 * here knows blame's rules. */
#ifndef TESTS_SIMULATOR_H
#define TESTS_SIMULATOR_H

#include "culprit/finding.h"
#include "culprit/run.h"

enum {
    SIM_MAX_FAULTS = 5,
    SIM_MAX_RANKS = 16384,
};

typedef enum {
    SITE_RANK,
    SITE_NODE,
    SITE_PORT,
    SITE_RANK_PAIR, /* inside a node */
    SITE_NODE_PAIR,
    SITE_RACK,  /* neighbouring nodes behind one switch */
    SITE_IMAGE, /* nodes that got other software */
    SITE_ALL,
} sim_site;

typedef enum {
    HARM_ARITHMETIC,
    HARM_MEMORY,
    HARM_ALL_WORK,
    HARM_SPEED,
    HARM_HEAT,
    HARM_PCIE_WIDTH,
    HARM_ECC,
    HARM_TRAFFIC,
    HARM_TRAFFIC_INSIDE, /* between GPUs of one node */
    HARM_TRAFFIC_OUTSIDE,
    HARM_BANDWIDTH,
    HARM_TRANSPORT,
    HARM_COMMAND,
    HARM_SILENCE,
    HARM_NO_BOOT,
    HARM_GPU_MISSING,
} sim_harm;

typedef struct {
    const char *name;
    culprit_scope scope; /* the right answer */
    sim_site site;
    sim_harm harm;
    bool can_flicker;
} sim_kind;

const sim_kind *sim_kinds(size_t *count);

typedef struct {
    const sim_kind *kind;
    int32_t slot, other_slot; /* of a GPU in its node */
    int32_t node, other_node; /* a rack or an image spans `node` to `other_node` */
    int32_t port;
    const char *key, *value; /* it fires only in cases with this factor; or NULL */
    bool key_is_env;
    double chance; /* of firing in one execution */
    double speed;  /* what is left of a rate */
    culprit_status symptom;
    bool subtle;  /* arithmetic passes the known answers; traffic fails without a trace of where */
    size_t onset; /* the case at which a node falls silent */
    bool exercised; /* it fired in planned work, with no other fault to hide it */
} sim_fault;

typedef struct {
    uint64_t seed;
    size_t ranks;         /* 0: drawn */
    size_t cases;         /* 0: a drawn plan; else that plan, padded with GEMMs to this many */
    int faults;           /* -1: drawn */
    const sim_kind *kind; /* NULL: drawn */
} sim_recipe;

typedef struct {
    uint64_t random;
    size_t node_count, per_node, port_count;
    size_t newer_from; /* nodes from here on have another GPU model */
    double noise;      /* the standard deviation of a timing, as a share of it */
    bool sweeps_env;
    sim_fault faults[SIM_MAX_FAULTS];
    size_t fault_count;
    int32_t *node_of, *slot_of; /* by rank */
    culprit_run *run;
    double clock;
    int32_t most_rounds; /* of retests, in one case */
} sim_cluster;

/* Builds the cluster and runs its plan, retests included. The result is in `run`. */
sim_cluster sim_run(const sim_recipe *recipe);
void sim_free(sim_cluster *cluster);

typedef struct {
    bool right[SIM_MAX_FAULTS];        /* scope and culprit; for a setting, its factor too */
    bool named[SIM_MAX_FAULTS];        /* the culprit is among some finding's suspects */
    size_t healthy_confirmed, surplus; /* findings; a surplus one is not right for any fault */
} sim_score;

sim_score sim_judge(const sim_cluster *cluster, const culprit_diagnosis *diagnosis);

#endif
