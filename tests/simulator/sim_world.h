/* What the simulator's files share. */
#ifndef TESTS_SIM_WORLD_H
#define TESTS_SIM_WORLD_H

#include "simulator.h"

#define SIM_ENV_KEY "NCCL_P2P_DISABLE"

uint64_t sim_bits(sim_cluster *cluster);
size_t sim_below(sim_cluster *cluster, size_t limit);
double sim_between(sim_cluster *cluster, double low, double high);
bool sim_happens(sim_cluster *cluster, double chance);

sim_cluster sim_build(const sim_recipe *recipe);
void sim_plant(sim_cluster *cluster, const sim_recipe *recipe);
void sim_node_name(char *name, size_t size, int32_t node);
void sim_port_name(char *name, size_t size, int32_t port);
bool sim_fault_holds(const sim_fault *fault, int32_t node, int32_t slot);
const sim_fault *sim_find_harm(const sim_cluster *cluster, sim_harm harm, int32_t node);

typedef struct {
    size_t case_index;
    int32_t round; /* 0: planned work */
    uint64_t seed;
    int32_t port; /* -1: not pinned */
} sim_job;

bool sim_touches_own_work(const sim_cluster *cluster, const sim_fault *fault, const sim_job *job,
                          int32_t rank);
culprit_result sim_work_alone(sim_cluster *cluster, const sim_job *job, int32_t rank);
culprit_result sim_work_sm(sim_cluster *cluster, const sim_job *job, int32_t rank);
void sim_work_together(sim_cluster *cluster, const sim_job *job, const int32_t *ranks, size_t count,
                       culprit_result *results);

#endif
