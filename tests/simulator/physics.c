/* What one piece of work returns, given the faults that it passes through. */
#include "sim_world.h"

#include <math.h>
#include <string.h>

static bool is_check(const culprit_case *spec, const char *check) {
    return strcmp(spec->check, check) == 0;
}

static bool fires(sim_cluster *cluster, const sim_fault *fault, const culprit_case *spec) {
    if (fault->key) {
        const culprit_factor *factor = case_find(spec, fault->key, fault->key_is_env);
        if (!factor || !factor->text || strcmp(factor->text, fault->value) != 0)
            return false;
    }
    return sim_happens(cluster, fault->chance);
}

/* Near-normal scatter, and now and then a hiccup far outside it. */
static double timed(sim_cluster *cluster, double rate) {
    uint64_t bits = sim_bits(cluster);
    double sum = 0;
    for (int i = 0; i < 4; i++)
        sum += (double)(bits >> 12 * i & 0xfff) / 0xfff - 0.5;
    double hiccup = bits >> 48 < 32 ? sim_between(cluster, 0.5, 0.9) : 1;
    return rate * hiccup * (1 + cluster->noise * sqrt(3) * sum);
}

static void fail(culprit_result *result, culprit_status symptom, culprit_basis basis) {
    result->status = symptom;
    result->basis = basis;
    result->cause = symptom == STATUS_WRONG   ? CAUSE_WRONG_RESULT
                    : symptom == STATUS_HANG  ? CAUSE_HANG
                    : symptom == STATUS_CRASH ? CAUSE_CRASH
                    : basis == BASIS_SHARED   ? CAUSE_NETWORK
                                              : CAUSE_GPU_HARDWARE;
    result->mismatches = symptom == STATUS_WRONG;
    result->rate = result->worst_rate = 0;
    SET_FIELD(result->message, "simulated %s", cause_name(result->cause));
}

static culprit_event event_of(const sim_cluster *cluster, const sim_job *job, int32_t rank,
                              culprit_event_kind kind) {
    culprit_event event = event_new(kind);
    event.time = cluster->clock;
    event.rank = rank;
    event.case_index = (int32_t)job->case_index;
    event.round = job->round;
    return event;
}

static void add_mismatch(sim_cluster *cluster, const sim_job *job, int32_t rank) {
    culprit_event event = event_of(cluster, job, rank, EVENT_MISMATCH);
    event.cause = CAUSE_WRONG_RESULT;
    event.seed = job->seed;
    event.iteration = sim_below(cluster, 200);
    event.position = sim_below(cluster, 1 << 22);
    event.expected = 0x42000000 + sim_below(cluster, 1 << 23);
    event.actual = event.expected ^ (uint64_t)1 << sim_below(cluster, 23);
    run_add_event(cluster->run, &event);
}

static void add_fault(sim_cluster *cluster, const sim_job *job, int32_t rank, culprit_cause cause,
                      const char *part, const char *text) {
    culprit_event event = event_of(cluster, job, rank, EVENT_FAULT);
    event.cause = cause;
    event.scope = SCOPE_DEVICE;
    event.remedy = REMEDY_REPLACE;
    SET_FIELD(event.part, "%s", part);
    SET_FIELD(event.text, "%s", text);
    run_add_event(cluster->run, &event);
}

bool sim_touches_own_work(const sim_cluster *cluster, const sim_fault *fault, const sim_job *job,
                          int32_t rank) {
    const culprit_case *spec = &cluster->run->cases[job->case_index];
    if (!sim_fault_holds(fault, cluster->node_of[rank], cluster->slot_of[rank]))
        return false;
    switch (fault->kind->harm) {
    case HARM_ARITHMETIC:
        return is_check(spec, "gemm") || is_check(spec, "replica");
    case HARM_MEMORY:
        return is_check(spec, "memory");
    case HARM_ALL_WORK:
        return true;
    case HARM_SPEED:
        return is_check(spec, "gemm");
    case HARM_HEAT:
        return strcmp(case_text(spec, "size", ""), "8192") == 0;
    case HARM_PCIE_WIDTH:
        return is_check(spec, "transfer") || is_check(spec, "health");
    case HARM_ECC:
        return is_check(spec, "health");
    case HARM_COMMAND:
        return is_check(spec, "command");
    default:
        return false;
    }
}

/* The second half of the case runs hot. A retest is too short to get there. */
static void overheat(sim_cluster *cluster, const sim_fault *fault, int32_t rank,
                     culprit_result *result) {
    result->worst_rate = result->rate * fault->speed;
    result->rate = (result->rate + result->worst_rate) / 2;
    result->worst_at = cluster->clock + result->seconds / 2;
    for (int look = 0; look < 8; look++) {
        bool hot = look >= 4;
        culprit_sample sample = {.time = cluster->clock + look * result->seconds / 8,
                                 .temperature = hot ? 89 : 70,
                                 .power = 690,
                                 .power_limit = 700,
                                 .sm_clock = (float)(1700 * (hot ? fault->speed : 1)),
                                 .reasons = hot ? THROTTLE_SW_THERMAL : THROTTLE_POWER_CAP,
                                 .looks = 1,
                                 .slow_looks = hot};
        run_add_sample(cluster->run, (size_t)rank, &sample);
    }
}

static void harm_own_work(sim_cluster *cluster, const sim_job *job, const sim_fault *fault,
                          int32_t rank, culprit_result *result) {
    switch (fault->kind->harm) {
    case HARM_SPEED:
    case HARM_PCIE_WIDTH:
        result->worst_rate = result->rate *= fault->speed;
        break;
    case HARM_HEAT:
        if (job->round == 0)
            overheat(cluster, fault, rank, result);
        break;
    case HARM_ECC:
        fail(result, STATUS_ERROR, BASIS_OWN);
        add_fault(cluster, job, rank, CAUSE_GPU_HARDWARE, "memory", "2 uncorrected ECC errors");
        break;
    case HARM_COMMAND:
        fail(result, STATUS_ERROR, BASIS_OWN);
        result->cause = fault->subtle ? CAUSE_COMMAND_FAILED : CAUSE_BAD_INDEX;
        break;
    case HARM_MEMORY:
        fail(result, STATUS_WRONG, BASIS_OWN);
        break;
    default:
        if (fault->symptom == STATUS_WRONG && fault->subtle && fault->kind->site == SITE_RANK)
            result->digest = sim_bits(cluster);
        else
            fail(result, fault->symptom, BASIS_OWN);
    }
}

static culprit_result healthy_own_work(sim_cluster *cluster, const sim_job *job, int32_t rank) {
    const culprit_case *spec = &cluster->run->cases[job->case_index];
    bool newer = (size_t)cluster->node_of[rank] >= cluster->newer_from;
    culprit_result result = {.status = STATUS_PASS, .elements = 1 << 26, .seconds = 20};
    if (is_check(spec, "gemm") || is_check(spec, "replica")) {
        SET_FIELD(result.fingerprint, "%s", newer ? "H200" : "H100");
        result.digest = job->seed + newer;
    }
    /* No two healthy GPUs are quite alike. */
    double silicon = 0.98 + 0.04 * (double)(hash_bytes(0, &rank, sizeof rank) % 1000) / 1000;
    if (spec->unit[0])
        result.worst_rate = result.rate = timed(cluster, (newer ? 800 : 650) * silicon);
    return result;
}

culprit_result sim_work_alone(sim_cluster *cluster, const sim_job *job, int32_t rank) {
    const culprit_case *spec = &cluster->run->cases[job->case_index];
    culprit_result result = healthy_own_work(cluster, job, rank);
    sim_fault *last = NULL;
    size_t fired = 0;
    bool narrow = false;
    for (size_t i = 0; i < cluster->fault_count; i++) {
        sim_fault *fault = &cluster->faults[i];
        if (!sim_touches_own_work(cluster, fault, job, rank) || !fires(cluster, fault, spec))
            continue;
        harm_own_work(cluster, job, fault, rank, &result);
        narrow |= fault->kind->harm == HARM_PCIE_WIDTH;
        last = fault;
        fired++;
    }
    if (fired == 1 && job->round == 0)
        last->exercised = true;
    if (result.status == STATUS_WRONG)
        add_mismatch(cluster, job, rank);
    if (is_check(spec, "health")) {
        culprit_event reading = event_of(cluster, job, rank, EVENT_READING);
        reading.measured = narrow ? 8 : 16;
        reading.remedy = REMEDY_RESEAT;
        SET_FIELD(reading.stage, "PCIe width");
        run_add_event(cluster->run, &reading);
    }
    return result;
}

culprit_result sim_work_sm(sim_cluster *cluster, const sim_job *job, int32_t rank) {
    culprit_result result = {.status = STATUS_PASS, .elements = 1 << 20};
    for (size_t i = 0; i < cluster->fault_count; i++) {
        const sim_fault *fault = &cluster->faults[i];
        if (fault->kind->harm == HARM_ARITHMETIC && fault->kind->site == SITE_RANK &&
            sim_fault_holds(fault, cluster->node_of[rank], cluster->slot_of[rank]) &&
            sim_happens(cluster, 0.7 * fault->chance)) {
            fail(&result, STATUS_WRONG, BASIS_OWN);
            add_fault(cluster, job, rank, CAUSE_WRONG_RESULT, "SM 17 tensor",
                      "a wrong answer from the tensor cores of SM 17");
        }
    }
    return result;
}

/* Whether traffic between two ranks passes through the fault. */
static bool on_path(const sim_cluster *cluster, const sim_fault *fault, int32_t port,
                    const int32_t ends[2]) {
    int32_t nodes[] = {cluster->node_of[ends[0]], cluster->node_of[ends[1]]};
    sim_harm harm = fault->kind->harm;
    if (harm != HARM_TRAFFIC && (harm == HARM_TRAFFIC_INSIDE) != (nodes[0] == nodes[1]))
        return false;
    int held = 0;
    for (int i = 0; i < 2; i++) {
        int32_t slot = cluster->slot_of[ends[i]];
        bool via_port = fault->port < 0 ||
                        fault->port == (port >= 0 ? port : slot % (int32_t)cluster->port_count);
        held += via_port && sim_fault_holds(fault, nodes[i], slot);
    }
    sim_site site = fault->kind->site;
    return site == SITE_RANK_PAIR || site == SITE_NODE_PAIR ? held == 2
           : site == SITE_RACK                              ? held == 1
                                                            : held > 0;
}

/* A member that the fault sits on, if the traffic meets it; else -1. All-to-all sends between any
 * two members; the others form a ring of nodes for each rail, and use every path inside a node. */
static long meets(const sim_cluster *cluster, const sim_fault *fault, const sim_job *job,
                  const int32_t *ranks, size_t count) {
    const culprit_case *spec = &cluster->run->cases[job->case_index];
    bool any_two = strcmp(case_text(spec, "op", ""), "alltoall") == 0;
    size_t reach = any_two || count <= 2 * cluster->per_node ? count : 2 * cluster->per_node;
    for (size_t i = 0; i < count; i++) {
        int32_t node = cluster->node_of[ranks[i]];
        if (!sim_fault_holds(fault, node, cluster->slot_of[ranks[i]]))
            continue;
        for (size_t step = 1; step < reach; step++) {
            size_t other = (i + count + step - reach / 2) % count;
            other = other == i ? (i + count - reach / 2) % count : other;
            if (on_path(cluster, fault, job->port, (int32_t[]){ranks[i], ranks[other]}))
                return (long)i;
        }
    }
    return -1;
}

static void break_traffic(sim_cluster *cluster, const sim_fault *fault, size_t holder, size_t count,
                          culprit_result *results) {
    bool traceable = !fault->subtle && fault->kind->site == SITE_RANK &&
                     fault->kind->harm == HARM_TRAFFIC && fault->symptom != STATUS_WRONG;
    culprit_status symptom =
        fault->symptom == STATUS_CRASH && !traceable ? STATUS_ERROR : fault->symptom;
    size_t first = traceable ? holder : sim_below(cluster, count);
    bool seen_by_all = !traceable && sim_happens(cluster, 0.5);
    for (size_t i = 0; i < count; i++)
        if (i == first || seen_by_all)
            fail(&results[i], symptom, traceable ? BASIS_OWN : BASIS_SHARED);
        else if (symptom != STATUS_WRONG)
            results[i] = (culprit_result){.status = STATUS_BLOCKED};
}

static void harm_traffic(sim_cluster *cluster, const sim_fault *fault, size_t holder, size_t count,
                         culprit_result *results) {
    sim_harm harm = fault->kind->harm;
    if (harm != HARM_BANDWIDTH && harm != HARM_TRANSPORT) {
        break_traffic(cluster, fault, holder, count, results);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        results[i].worst_rate = results[i].rate *= harm == HARM_TRANSPORT ? 0.1 : fault->speed;
        if (harm == HARM_TRANSPORT)
            SET_FIELD(results[i].transport, "%s", "NET/Socket");
    }
}

void sim_work_together(sim_cluster *cluster, const sim_job *job, const int32_t *ranks, size_t count,
                       culprit_result *results) {
    const culprit_case *spec = &cluster->run->cases[job->case_index];
    bool inside = cluster->node_of[ranks[0]] == cluster->node_of[ranks[count - 1]];
    double rate = spec->parts & PART_ALONE ? 0 : timed(cluster, inside ? 370 : 45);
    culprit_result healthy = {
        .status = STATUS_PASS, .elements = 1 << 20, .seconds = 2, .rate = rate, .worst_rate = rate};
    SET_FIELD(healthy.transport, "%s",
              inside                ? "P2P"
              : cluster->port_count ? "NET/IB"
                                    : "NET/Socket");
    for (size_t i = 0; i < count; i++)
        results[i] = healthy;

    sim_fault *last = NULL;
    size_t fired = 0;
    for (size_t i = 0; i < cluster->fault_count; i++) {
        sim_fault *fault = &cluster->faults[i];
        sim_harm harm = fault->kind->harm;
        if (harm < HARM_TRAFFIC || harm > HARM_TRANSPORT)
            continue;
        /* The few bytes that `init` and a vote send seldom get corrupted, and have no rate. */
        bool light = is_check(spec, "init") || is_check(spec, "gemm");
        bool only_speed = harm == HARM_BANDWIDTH || harm == HARM_TRANSPORT;
        if (only_speed ? !is_check(spec, "links") : light && fault->symptom == STATUS_WRONG)
            continue;
        long holder = meets(cluster, fault, job, ranks, count);
        if (holder < 0 || !fires(cluster, fault, spec))
            continue;
        harm_traffic(cluster, fault, (size_t)holder, count, results);
        last = fault;
        fired++;
    }
    if (fired == 1 && job->round == 0)
        last->exercised = true;
}
