/* The kinds of fault, and where they are planted. */
#include "sim_world.h"

static const sim_kind kinds[] = {
    {"device-arithmetic", SCOPE_DEVICE, SITE_RANK, HARM_ARITHMETIC, true},
    {"device-memory", SCOPE_DEVICE, SITE_RANK, HARM_MEMORY, true},
    {"device-dying", SCOPE_DEVICE, SITE_RANK, HARM_ALL_WORK, true},
    {"device-slow", SCOPE_DEVICE, SITE_RANK, HARM_SPEED, false},
    {"device-hot", SCOPE_DEVICE, SITE_RANK, HARM_HEAT, false},
    {"device-pcie", SCOPE_DEVICE, SITE_RANK, HARM_PCIE_WIDTH, false},
    {"device-ecc", SCOPE_DEVICE, SITE_RANK, HARM_ECC, false},
    {"device-traffic", SCOPE_DEVICE, SITE_RANK, HARM_TRAFFIC, true},
    {"device-nvlink", SCOPE_DEVICE, SITE_RANK, HARM_TRAFFIC_INSIDE, true},
    {"node-arithmetic", SCOPE_NODE, SITE_NODE, HARM_ARITHMETIC, true},
    {"node-slow", SCOPE_NODE, SITE_NODE, HARM_SPEED, false},
    {"node-traffic", SCOPE_NODE, SITE_NODE, HARM_TRAFFIC, true},
    {"node-nvswitch", SCOPE_NODE, SITE_NODE, HARM_TRAFFIC_INSIDE, false},
    {"node-network", SCOPE_NODE, SITE_NODE, HARM_TRAFFIC_OUTSIDE, false},
    {"node-lost", SCOPE_NODE, SITE_NODE, HARM_SILENCE, false},
    {"node-absent", SCOPE_NODE, SITE_NODE, HARM_NO_BOOT, false},
    {"node-gpu-missing", SCOPE_NODE, SITE_NODE, HARM_GPU_MISSING, false},
    {"port-errors", SCOPE_PORT, SITE_PORT, HARM_TRAFFIC_OUTSIDE, true},
    {"port-slow", SCOPE_PORT, SITE_PORT, HARM_BANDWIDTH, false},
    {"port-sockets", SCOPE_PORT, SITE_PORT, HARM_TRANSPORT, false},
    {"link-in-node", SCOPE_LINK, SITE_RANK_PAIR, HARM_TRAFFIC_INSIDE, true},
    {"link-between-nodes", SCOPE_LINK, SITE_NODE_PAIR, HARM_TRAFFIC_OUTSIDE, false},
    {"rack-uplink", SCOPE_GROUP, SITE_RACK, HARM_TRAFFIC_OUTSIDE, false},
    {"stack-driver", SCOPE_STACK, SITE_IMAGE, HARM_ARITHMETIC, false},
    {"config-arithmetic", SCOPE_CONFIG, SITE_ALL, HARM_ARITHMETIC, true},
    {"config-traffic", SCOPE_CONFIG, SITE_ALL, HARM_TRAFFIC, false},
    {"workload", SCOPE_WORKLOAD, SITE_ALL, HARM_COMMAND, true},
    {"cluster", SCOPE_CLUSTER, SITE_ALL, HARM_ALL_WORK, false},
};

const sim_kind *sim_kinds(size_t *count) {
    *count = COUNT_OF(kinds);
    return kinds;
}

static bool spans(const sim_fault *fault, int32_t node) {
    switch (fault->kind->site) {
    case SITE_ALL:
        return true;
    case SITE_RACK:
    case SITE_IMAGE:
        return node >= fault->node && node <= fault->other_node;
    default:
        return node == fault->node || node == fault->other_node;
    }
}

bool sim_fault_holds(const sim_fault *fault, int32_t node, int32_t slot) {
    sim_site site = fault->kind->site;
    if (site == SITE_RANK || site == SITE_RANK_PAIR)
        return node == fault->node && (slot == fault->slot || slot == fault->other_slot);
    return spans(fault, node);
}

const sim_fault *sim_find_harm(const sim_cluster *cluster, sim_harm harm, int32_t node) {
    for (size_t i = 0; i < cluster->fault_count; i++)
        if (cluster->faults[i].kind->harm == harm && spans(&cluster->faults[i], node))
            return &cluster->faults[i];
    return NULL;
}

/* Whether the cluster has such a part, as a thing apart from the parts around it. */
static bool fits(const sim_cluster *cluster, const sim_kind *kind) {
    size_t nodes = cluster->node_count, width = cluster->per_node;
    if (kind->harm == HARM_TRAFFIC_INSIDE && width < 3)
        return false;
    switch (kind->site) {
    case SITE_NODE:
        return nodes >= (kind->harm == HARM_TRAFFIC_OUTSIDE ? 3 : 2) && width >= 2;
    case SITE_PORT:
        return cluster->port_count >= 2 && nodes >= 3;
    case SITE_NODE_PAIR:
        return nodes >= 3;
    case SITE_RACK:
        return nodes >= 6;
    case SITE_IMAGE:
        return nodes >= 4;
    case SITE_ALL:
        return kind->harm != HARM_TRAFFIC || cluster->sweeps_env;
    default:
        return kind->harm != HARM_TRAFFIC || nodes * width >= 3;
    }
}

static void draw_place(sim_cluster *cluster, sim_fault *fault) {
    size_t nodes = cluster->node_count, width = cluster->per_node;
    sim_site site = fault->kind->site;
    fault->node = fault->other_node = (int32_t)sim_below(cluster, nodes);
    fault->slot = fault->other_slot = (int32_t)sim_below(cluster, width);
    if (site == SITE_PORT)
        fault->port = fault->slot % (int32_t)cluster->port_count;
    if (site == SITE_RANK_PAIR)
        fault->other_slot = (int32_t)((fault->slot + 1 + sim_below(cluster, width - 1)) % width);
    if (site == SITE_NODE_PAIR)
        fault->other_node = (int32_t)((fault->node + 1 + sim_below(cluster, nodes - 1)) % nodes);
    if (site == SITE_RACK || site == SITE_IMAGE) {
        size_t most = site == SITE_IMAGE ? nodes / 2 : nodes / 3 < 16 ? nodes / 3 : 16;
        size_t size = 2 + sim_below(cluster, most - 1);
        fault->node = (int32_t)sim_below(cluster, nodes - size + 1);
        fault->other_node = fault->node + (int32_t)size - 1;
    }
}

static void draw_trigger(sim_cluster *cluster, sim_fault *fault) {
    const sim_kind *kind = fault->kind;
    bool setting = kind->scope == SCOPE_CONFIG;
    bool sweepable = kind->harm == HARM_ARITHMETIC || kind->harm == HARM_TRAFFIC;
    if (!sweepable || !(setting || sim_happens(cluster, 0.4)))
        return;
    fault->key_is_env =
        cluster->sweeps_env && (kind->harm == HARM_TRAFFIC || sim_happens(cluster, 0.4));
    if (fault->key_is_env) {
        fault->key = SIM_ENV_KEY;
        fault->value = "1";
    } else if (kind->harm == HARM_ARITHMETIC) {
        bool by_type = sim_happens(cluster, 0.7);
        fault->key = by_type ? "dtype" : "size";
        fault->value = by_type ? "fp8" : "8192";
    }
}

static sim_fault draw_fault(sim_cluster *cluster, const sim_kind *kind) {
    static const culprit_status symptoms[] = {STATUS_HANG, STATUS_ERROR, STATUS_CRASH, STATUS_WRONG,
                                              STATUS_WRONG};
    sim_fault fault = {.kind = kind, .chance = 1, .port = -1};
    draw_place(cluster, &fault);
    draw_trigger(cluster, &fault);
    /* On a few GPUs, a setting that fails now and then looks just like a GPU that does. */
    bool too_few = kind->site == SITE_ALL && cluster->node_count * cluster->per_node < 8;
    if (kind->can_flicker && !too_few && sim_happens(cluster, 0.35))
        fault.chance = sim_between(cluster, 0.2, 0.9);
    fault.speed = sim_between(cluster, 0.3, 0.78);
    fault.symptom = symptoms[sim_below(cluster, kind->harm == HARM_ALL_WORK ? 3 : 5)];
    if (kind->harm == HARM_ARITHMETIC && kind->site == SITE_RANK)
        fault.symptom = STATUS_WRONG;
    fault.subtle = sim_happens(cluster, kind->harm == HARM_ARITHMETIC ? 0.3 : 0.8);
    fault.onset = sim_below(cluster, 12);
    return fault;
}

static size_t ranks_held(const sim_cluster *cluster, const sim_fault *fault) {
    switch (fault->kind->site) {
    case SITE_ALL:
        return 0;
    case SITE_RANK:
    case SITE_PORT:
    case SITE_RANK_PAIR:
        return 1;
    case SITE_NODE:
    case SITE_NODE_PAIR:
        return cluster->per_node;
    default:
        return (size_t)(fault->other_node - fault->node + 1) * cluster->per_node;
    }
}

static bool is_small(const sim_fault *fault) {
    sim_site site = fault->kind->site;
    return site == SITE_RANK || site == SITE_PORT || site == SITE_RANK_PAIR;
}

/* Two faults in one part have one right answer between them, so they are not both planted. */
static bool overlap(const sim_cluster *cluster, const sim_fault *a, const sim_fault *b) {
    if (a->kind->scope == SCOPE_CLUSTER || b->kind->scope == SCOPE_CLUSTER)
        return true;
    if (a->kind->site == SITE_ALL || b->kind->site == SITE_ALL)
        return a->kind->scope == b->kind->scope;
    if (a->kind->site == SITE_IMAGE && b->kind->site == SITE_IMAGE)
        return true;
    if (is_small(a) && is_small(b)) {
        bool by_port = a->port >= 0 || b->port >= 0;
        int32_t period = (int32_t)(by_port ? cluster->port_count : cluster->per_node);
        int32_t own[] = {a->slot % period, a->other_slot % period};
        int32_t other[] = {b->slot % period, b->other_slot % period};
        return a->node == b->node && (own[0] == other[0] || own[0] == other[1] ||
                                      own[1] == other[0] || own[1] == other[1]);
    }
    return spans(a, b->node) || spans(a, b->other_node) || spans(b, a->node) ||
           spans(b, a->other_node);
}

/* Faults take up half of the GPUs at most. */
static bool has_room(const sim_cluster *cluster, const sim_fault *fault) {
    size_t held = ranks_held(cluster, fault);
    for (size_t i = 0; i < cluster->fault_count; i++) {
        if (overlap(cluster, &cluster->faults[i], fault))
            return false;
        held += ranks_held(cluster, &cluster->faults[i]);
    }
    return 2 * held <= cluster->node_count * cluster->per_node;
}

void sim_plant(sim_cluster *cluster, const sim_recipe *recipe) {
    size_t wanted =
        recipe->faults < 0 ? sim_below(cluster, SIM_MAX_FAULTS + 1) : (size_t)recipe->faults;
    for (size_t attempt = 0, drawn = 0; attempt < 40 && drawn < wanted; attempt++) {
        const sim_kind *kind =
            recipe->kind ? recipe->kind : &kinds[sim_below(cluster, COUNT_OF(kinds))];
        if (!fits(cluster, kind) || (kind->scope == SCOPE_CLUSTER && wanted > 1))
            continue;
        sim_fault fault = draw_fault(cluster, kind);
        fault.exercised = kind->harm == HARM_NO_BOOT || kind->harm == HARM_GPU_MISSING;
        drawn++;
        if (has_room(cluster, &fault))
            cluster->faults[cluster->fault_count++] = fault;
    }
}
