/* The program once for each node, or as one job over all members. */
#include "command_check.h"
#include "culprit/run.h"
#include "exchange.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* After a rank fails, the others get this long to fail in their own words. */
static const double GRACE_SECONDS = 3;

enum {
    MOST_DEVICES = 64
};

/* This node's members, and those of their GPUs that this process can open. */
typedef struct {
    int *members;
    bool *reachable;
    int count;
    text_list devices;
    int own_device; /* its place among them */
    char *visible;  /* for CUDA_VISIBLE_DEVICES */
} node_view;

/* An unknown name in CUDA_VISIBLE_DEVICES hides all that follow it, and a scheduler that binds
 * each task to its GPU makes the others unknown. */
static void list_own_devices(culprit_job *job, text_list *names) {
    culprit_device_info *found = allocate(MOST_DEVICES, sizeof *found);
    culprit_device probe = {.ops = job->device->ops, .host = job->host};
    size_t count = 0;
    if (probe.ops->device->list(&probe, found, MOST_DEVICES, &count))
        for (size_t i = 0; i < count; i++)
            text_list_add(names, "%s", found[i].uuid);
    free(found);
}

static bool view_node(culprit_job *job, node_view *view) {
    culprit_host *host = job->host;
    const culprit_group *group = &host->group;
    const culprit_device_info *own = &job->device->info;
    view->members = allocate((size_t)group->size, sizeof *view->members);
    view->reachable = allocate((size_t)group->size, sizeof *view->reachable);
    for (int member = 0; member < group->size; member++)
        if (group->nodes[member] == group->nodes[group->index]) {
            view->members[view->count++] = member;
            if (!host->send(host, member, own->uuid, sizeof own->uuid))
                return false;
        }
    text_list seen = {0};
    list_own_devices(job, &seen);
    bool sees_any_name = text_list_has(&seen, ""); /* the CPU back end */
    text_buffer visible = {0};
    bool received = true;
    for (int i = 0; received && i < view->count; i++) {
        char uuid[sizeof own->uuid] = "";
        received = host->receive(host, view->members[i], uuid, sizeof uuid);
        uuid[sizeof uuid - 1] = '\0';
        bool is_own = strcmp(uuid, own->uuid) == 0;
        view->reachable[i] = is_own || sees_any_name || text_list_has(&seen, uuid);
        if (!view->reachable[i] || text_list_has(&view->devices, uuid))
            continue;
        if (is_own)
            view->own_device = (int)view->devices.count;
        text_append(&visible, "%s%s", view->devices.count ? "," : "", uuid);
        text_list_add(&view->devices, "%s", uuid);
    }
    view->visible = visible.text;
    text_list_free(&seen);
    return received;
}

/* Watches this member's attempt, if it has one, until those of all members have ended. In one job,
 * a failure ends them all. The members keep in step, so none waits long in silence. */
static bool watch_in_step(culprit_job *job, command_attempt *attempt, bool one_job) {
    double began = clock_seconds(), failure_heard = INFINITY;
    for (;;) {
        double step = fmin(fmax((clock_seconds() - began) / 10, 0.02), fmin(1, job->timeout / 8));
        double until = clock_seconds() + step;
        if (attempt && clock_seconds() > failure_heard + GRACE_SECONDS)
            attempt_stop(attempt);
        if (attempt)
            attempt_watch(attempt, step);
        uint64_t all_ended = !attempt || !attempt->keeper,
                 none_failed = !attempt || !attempt_failed(attempt);
        if (!exchange_agree(job, &all_ended) || (one_job && !exchange_agree(job, &none_failed)))
            return false;
        if (all_ended)
            return true;
        if (one_job && !none_failed)
            failure_heard = fmin(failure_heard, clock_seconds());
        if (!attempt || !attempt->keeper)
            clock_sleep(until - clock_seconds());
    }
}

/* The node's first member runs the program, and its result is that of all whose GPUs it saw. */
static bool run_for_node(culprit_job *job, const node_view *view) {
    culprit_host *host = job->host;
    bool runs = host->group.index == view->members[0];
    text_list environment = environment_for(job, view->visible);
    command_attempt *first = runs ? attempt_start(job, &environment, true) : NULL, *retry = NULL;
    bool in_step = watch_in_step(job, first, false);
    if (runs)
        attempt_finish(first);
    environment_set(&environment, "CUDA_LAUNCH_BLOCKING", "1");
    if (in_step && runs && outcome_wants_retry(first))
        retry = attempt_start(job, &environment, true);
    in_step = in_step && watch_in_step(job, retry, false);
    if (retry)
        attempt_finish(retry);
    if (runs && attempt_failed(first))
        outcome_record(first, retry, BASIS_OWN);
    if (runs)
        outcome_count(first);

    culprit_result unseen = {.status = STATUS_UNSUPPORTED,
                             .message = "the node's first rank cannot see this GPU, so the program "
                                        "did not use it; turn off the scheduler's GPU binding"};
    for (int i = 1; runs && in_step && i < view->count; i++)
        in_step = host->send(host, view->members[i], view->reachable[i] ? &job->result : &unseen,
                             sizeof unseen);
    culprit_result shared;
    if (!runs && in_step &&
        (in_step = host->receive(host, view->members[0], &shared, sizeof shared)))
        job->result = shared;
    if (job->result.status == STATUS_UNSUPPORTED)
        job_blind_spot(job, "%s", unseen.message);
    attempt_free(first);
    attempt_free(retry);
    text_list_free(&environment);
    return in_step;
}

static void describe_job(culprit_job *job, const node_view *view, text_list *environment) {
    const culprit_group *group = &job->host->group;
    bool *counted = allocate(RUN_MAX_RANKS, sizeof *counted);
    int nodes_before = 0;
    for (int member = 0; member < view->members[0]; member++) {
        nodes_before += !counted[group->nodes[member]];
        counted[group->nodes[member]] = true;
    }
    free(counted);
    environment_set(environment, "RANK", "%d", group->index);
    environment_set(environment, "WORLD_SIZE", "%d", group->size);
    environment_set(environment, "LOCAL_RANK", "%d", view->own_device);
    environment_set(environment, "LOCAL_WORLD_SIZE", "%d", view->count);
    environment_set(environment, "GROUP_RANK", "%d", nodes_before);
    environment_set(environment, "NODE_RANK", "%d", nodes_before);
}

/* `*attempt` stays NULL if the members cannot meet. Each attempt gets a port of its own. */
static bool attempt_job(culprit_job *job, text_list *environment, command_attempt **attempt) {
    rendezvous place;
    if (!rendezvous_agree(job, &place))
        return false;
    bool address_given = case_find(job->spec, "MASTER_ADDR", true) && getenv("MASTER_ADDR");
    if (!place.address[0] && !address_given)
        return true;
    if (!address_given)
        environment_set(environment, "MASTER_ADDR", "%s", place.address);
    if (!case_find(job->spec, "MASTER_PORT", true) || !getenv("MASTER_PORT"))
        environment_set(environment, "MASTER_PORT", "%d", place.port);
    *attempt = attempt_start(job, environment, false);
    bool in_step = watch_in_step(job, *attempt, true);
    attempt_finish(*attempt);
    return in_step;
}

static void record_verdict(const command_attempt *first, const command_attempt *retry,
                           const member_verdict *verdict) {
    culprit_job *job = first->job;
    culprit_basis basis = verdict->fault == FAULT_OWN ? BASIS_OWN : BASIS_SHARED;
    if (verdict->fault == FAULT_OTHERS) {
        job_fail(job, STATUS_BLOCKED, CAUSE_NONE, basis, "the program failed on rank %d first",
                 verdict->culprit);
    } else if (verdict->fault != FAULT_NONE && verdict->cause != CAUSE_NONE) {
        job_fail(job, STATUS_ERROR, (culprit_cause)verdict->cause, basis, "%s", verdict->summary);
        outcome_keep_output(first);
    } else if (verdict->fault != FAULT_NONE) {
        outcome_record(first, retry, basis);
    }
}

static bool run_as_one_job(culprit_job *job, const node_view *view) {
    text_list environment = environment_for(job, view->visible);
    describe_job(job, view, &environment);
    command_attempt *first = NULL, *retry = NULL;
    member_verdict verdict = {0};
    bool in_step = attempt_job(job, &environment, &first);
    if (in_step && !first)
        job_fail(job, STATUS_ERROR, CAUSE_NETWORK, BASIS_SHARED,
                 "no address of rank %d's node takes TCP connections from all the others; set "
                 "MASTER_ADDR in the check's env",
                 job->host->group.ranks[0]);
    if (in_step && first) {
        uint64_t none_failed = !attempt_failed(first);
        in_step =
            exchange_agree(job, &none_failed) && (none_failed || verdict_agree(first, &verdict));
        uint64_t no_retry = verdict.fault != FAULT_OWN || !outcome_wants_retry(first);
        in_step = in_step && exchange_agree(job, &no_retry);
        environment_set(&environment, "CUDA_LAUNCH_BLOCKING", "1");
        if (in_step && !no_retry)
            in_step = attempt_job(job, &environment, &retry);
        record_verdict(first, retry, &verdict);
        outcome_count(first);
    }
    attempt_free(first);
    attempt_free(retry);
    text_list_free(&environment);
    return in_step;
}

bool command_together(culprit_job *job) {
    node_view view = {0};
    bool per_node = strcmp(case_text(job->spec, "per", "job"), "node") == 0;
    bool finished =
        view_node(job, &view) && (per_node ? run_for_node(job, &view) : run_as_one_job(job, &view));
    free(view.members);
    free(view.reachable);
    free(view.visible);
    text_list_free(&view.devices);
    return finished;
}
