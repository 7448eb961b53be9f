/* Compares findings with what was planted. */
#include "sim_world.h"

#include <stdlib.h>
#include <string.h>

static int32_t node_number(const char *name) {
    return (int32_t)strtol(name + strlen("gpu"), NULL, 10) - 1;
}

static bool holds_rank(const sim_cluster *cluster, const sim_fault *fault, int32_t rank) {
    int32_t slot = cluster->slot_of[rank];
    return sim_fault_holds(fault, cluster->node_of[rank], slot) &&
           (fault->port < 0 || fault->port == slot % (int32_t)cluster->port_count);
}

static size_t ranks_held(const sim_cluster *cluster, const sim_fault *fault,
                         const culprit_finding *finding) {
    size_t held = 0;
    for (size_t i = 0; i < finding->rank_count; i++)
        held += holds_rank(cluster, fault, finding->ranks[i]);
    return held;
}

static size_t nodes_held(const sim_fault *fault, const culprit_finding *finding) {
    size_t held = 0;
    for (size_t i = 0; i < finding->nodes.count; i++)
        held += sim_fault_holds(fault, node_number(finding->nodes.items[i]), fault->slot);
    return held;
}

static bool names_exactly(const sim_cluster *cluster, const sim_fault *fault,
                          const culprit_finding *finding) {
    size_t ranks = finding->rank_count, nodes = finding->nodes.count;
    if (ranks_held(cluster, fault, finding) != ranks || nodes_held(fault, finding) != nodes)
        return false;
    char port[32];
    switch (fault->kind->site) {
    case SITE_RANK:
        return ranks == 1;
    case SITE_RANK_PAIR:
        return ranks == 2;
    case SITE_NODE:
        return nodes == 1;
    case SITE_PORT:
        sim_port_name(port, sizeof port, fault->port);
        return nodes == 1 && (finding->part[0] ? strcmp(finding->part, port) == 0 : ranks > 0);
    case SITE_NODE_PAIR:
        return nodes == 2;
    case SITE_ALL:
        return nodes == 0;
    default:
        return nodes == (size_t)fault->other_node - (size_t)fault->node + 1;
    }
}

static bool has_the_factor(const sim_fault *fault, const culprit_finding *finding) {
    return finding->factor_count == 1 && strcmp(finding->factors[0].key, fault->key) == 0 &&
           finding->factors[0].text && strcmp(finding->factors[0].text, fault->value) == 0;
}

static bool is_right(const sim_cluster *cluster, const sim_fault *fault,
                     const culprit_finding *finding) {
    return finding->scope == fault->kind->scope && names_exactly(cluster, fault, finding) &&
           (finding->scope != SCOPE_CONFIG || has_the_factor(fault, finding));
}

/* A part is not healthy if it is the faulty one, or lies in a node that is. */
static bool lies_in_faulty_nodes(const sim_cluster *cluster, const culprit_finding *finding) {
    for (size_t i = 0; i < finding->nodes.count; i++) {
        bool faulty = false;
        for (size_t j = 0; j < cluster->fault_count; j++) {
            const sim_fault *fault = &cluster->faults[j];
            faulty |= (fault->kind->site == SITE_NODE || fault->kind->site == SITE_IMAGE) &&
                      sim_fault_holds(fault, node_number(finding->nodes.items[i]), 0);
        }
        if (!faulty)
            return false;
    }
    return true;
}

static bool has_only_faulty_devices(const sim_cluster *cluster, const culprit_finding *finding) {
    size_t held = 0;
    for (size_t i = 0; i < cluster->fault_count; i++)
        if (cluster->faults[i].kind->site == SITE_RANK)
            held += ranks_held(cluster, &cluster->faults[i], finding);
    return held > 0 && held == finding->rank_count;
}

sim_score sim_judge(const sim_cluster *cluster, const culprit_diagnosis *diagnosis) {
    sim_score score = {0};
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        const culprit_finding *finding = &diagnosis->findings[i];
        bool right = false, first = false;
        for (size_t j = 0; j < cluster->fault_count; j++) {
            const sim_fault *fault = &cluster->faults[j];
            bool fits = is_right(cluster, fault, finding);
            right |= fits;
            first |= fits && !score.right[j];
            score.right[j] |= fits;
            score.named[j] |=
                fits || (fault->kind->site != SITE_ALL && ranks_held(cluster, fault, finding) > 0);
        }
        score.surplus += !first;
        score.healthy_confirmed += finding->confirmed && !right &&
                                   !lies_in_faulty_nodes(cluster, finding) &&
                                   !has_only_faulty_devices(cluster, finding);
    }
    return score;
}
