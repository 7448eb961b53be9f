/* Picks, from all that the logs say, the one sighting that explains the others. */
#include "incident.h"

#include <math.h>

enum {
    /* Finite losses after a failure that show the job went on. After a traceback it takes more:
     * a dying process flushes a buffer of earlier output. */
    OUTLIVED_WARNING = 8,
    OUTLIVED_TRACEBACK = 1000,
    STALE_SECONDS = 2 * 86400, /* more than any two time zones differ by */
    RELATED_LINES = 2000,
};

typedef struct {
    const explain_rule *rule;
    const sighting *seen;
} suspect;

bool sighting_survived(const explain_rule *rule, const sighting *seen) {
    const uint32_t final =
        FITS(BAD_INDEX) | FITS(DEVICE_ASSERT) | FITS(GPU_HARDWARE) | FITS(PREEMPTED);
    if ((final >> rule->cause & 1) || (rule->flags & (RULE_KERNEL | RULE_TIMEOUT)) ||
        rule->fact == FACT_KERNEL_FAULT ||
        (rule->role == ROLE_WARNING && rule->fact != FACT_BAD_LOSS))
        return false;
    bool raised = seen->raised && rule->fact != FACT_BAD_LOSS;
    return seen->progress_after >= (raised ? OUTLIVED_TRACEBACK : OUTLIVED_WARNING);
}

static bool is_before(const mention *a, const mention *b) {
    if (a->log != b->log && !isnan(a->time) && !isnan(b->time) && a->time != b->time)
        return a->time < b->time;
    return a->order < b->order;
}

/* Across logs, clocks and buffers hide the order, so only a clear gap rules it out. */
static bool may_be_before(const mention *a, const mention *b) {
    return a->log == b->log ? a->order < b->order : !(a->time > b->time + 60);
}

typedef bool (*suspect_test)(suspect candidate, suspect other);

/* The earliest sighting that passes the test, of those that the job did not outlive. */
static suspect earliest(const explain_reader *reader, suspect_test test, suspect other) {
    suspect best = {0};
    for (size_t i = 0; i < explain_rule_count; i++) {
        suspect candidate = {&explain_rules[i], &reader->sightings[i]};
        if (candidate.seen->count == 0 || sighting_survived(candidate.rule, candidate.seen) ||
            !test(candidate, other))
            continue;
        if (!best.rule || is_before(&candidate.seen->first, &best.seen->first))
            best = candidate;
    }
    return best;
}

static bool is_stale(suspect candidate, suspect failure) {
    return failure.rule && (candidate.rule->flags & RULE_KERNEL) &&
           fabs(candidate.seen->first.time - failure.seen->first.time) > STALE_SECONDS;
}

static bool is_dated_failure(suspect candidate, suspect unused) {
    (void)unused;
    return candidate.rule->role <= ROLE_CLEANUP && !(candidate.rule->flags & RULE_KERNEL) &&
           !isnan(candidate.seen->first.time);
}

static bool is_proof(suspect candidate, suspect dated) {
    return candidate.rule->role == ROLE_PROOF && !is_stale(candidate, dated);
}

static bool is_hardware_proof(suspect candidate, suspect dated) {
    return is_proof(candidate, dated) && candidate.rule->cause == CAUSE_GPU_HARDWARE;
}

static bool is_firm_likely(suspect candidate, suspect unused) {
    (void)unused;
    return candidate.rule->role == ROLE_LIKELY && !(candidate.rule->flags & RULE_YIELDS);
}

static bool is_yielding_likely(suspect candidate, suspect unused) {
    (void)unused;
    return candidate.rule->role == ROLE_LIKELY &&
           (candidate.rule->flags & (RULE_YIELDS | RULE_ENDING)) == RULE_YIELDS;
}

static bool is_outside_ending(suspect candidate, suspect unused) {
    (void)unused;
    return candidate.rule->role == ROLE_LIKELY && (candidate.rule->flags & RULE_ENDING);
}

/* A launcher's report of a crash only counts if no timeout came before it. */
static bool is_symptom(suspect candidate, suspect timeout) {
    if (candidate.rule->role != ROLE_SYMPTOM)
        return false;
    return !(candidate.rule->flags & RULE_ENDING) || candidate.rule->fact == FACT_NODE_LOST ||
           !timeout.rule || timeout.seen->first.log != candidate.seen->first.log ||
           candidate.seen->first.order < timeout.seen->first.order;
}

static bool is_direct_symptom(suspect candidate, suspect dated) {
    return candidate.rule->role == ROLE_SYMPTOM && !(candidate.rule->flags & RULE_ENDING) &&
           !is_stale(candidate, dated);
}

static bool is_ending_symptom(suspect candidate, suspect timeout) {
    return (candidate.rule->flags & RULE_ENDING) && is_symptom(candidate, timeout);
}

static bool has_flag_timeout(suspect candidate, suspect unused) {
    (void)unused;
    return candidate.rule->flags & RULE_TIMEOUT;
}

static bool has_role_of(suspect candidate, suspect model) {
    return candidate.rule->role == model.rule->role;
}

static suspect first_of_role(const explain_reader *reader, rule_role role) {
    const explain_rule model = {.role = role};
    return earliest(reader, has_role_of, (suspect){&model, NULL});
}

static bool explains(suspect warning, suspect symptom) {
    const explain_rule *hint = warning.rule, *error = symptom.rule;
    if (hint->role != ROLE_WARNING || !(hint->flags & RULE_EXPLAINS) || is_stale(warning, symptom))
        return false;
    /* Different NCCL versions can stall or break an exchange, but not a process by itself. */
    if (hint->fact == INFERRED_NCCL_VERSIONS)
        return error->role != ROLE_SYMPTOM &&
               ((error->flags & RULE_TIMEOUT) || (error->fits & FITS(LIBRARY_MISMATCH)));
    /* A process can die of anything, so a stray warning does not say what its death was. */
    if ((error->flags & RULE_ENDING) || (error->fits & FITS(PREEMPTED)))
        return hint->cause == CAUSE_NETWORK && (error->fits & FITS(NETWORK));
    return error->fits >> hint->cause & 1;
}

static bool stands_alone(suspect candidate, suspect unused) {
    (void)unused;
    return candidate.rule->role == ROLE_WARNING && (candidate.rule->flags & RULE_STANDS);
}

/* The warning that says which of the symptom's causes it was, unless two warnings disagree. */
static suspect settle(const explain_reader *reader, suspect symptom) {
    suspect warning = earliest(reader, explains, symptom);
    for (size_t i = 0; warning.rule && i < explain_rule_count; i++) {
        suspect other = {&explain_rules[i], &reader->sightings[i]};
        if (other.seen->count > 0 && other.rule->cause != warning.rule->cause &&
            explains(other, symptom))
            return symptom;
    }
    return warning.rule ? warning : symptom;
}

/* Could this failure of one process have given the other line? */
static bool leads_to(suspect failure, suspect effect) {
    if (!failure.rule || !effect.rule)
        return failure.rule != NULL;
    const mention *cause = &failure.seen->first, *result = &effect.seen->first;
    if (failure.rule->role == ROLE_EXCEPTION && failure.seen->last_log == result->log &&
        failure.seen->last_line + RELATED_LINES < result->line)
        return false;
    if (failure.rule->flags & (RULE_ENDING | RULE_KERNEL))
        return !(effect.rule->flags & RULE_ENDING) || failure.rule->fact == FACT_NODE_LOST ||
               may_be_before(cause, result);
    return may_be_before(cause, result);
}

/* The first failure of a process that no other process can have caused. */
static suspect own_failure(const explain_reader *reader, suspect dated, suspect timeout) {
    suspect symptom = earliest(reader, is_direct_symptom, dated);
    if (symptom.rule)
        return symptom;
    suspect exception = first_of_role(reader, ROLE_EXCEPTION);
    suspect ending = earliest(reader, is_ending_symptom, timeout);
    if (!exception.rule || exception.seen->consequent)
        return ending;
    return leads_to(exception, ending) ? exception : ending;
}

static suspect choose(const explain_reader *reader) {
    const suspect none = {0};
    suspect dated = earliest(reader, is_dated_failure, none);
    /* Software cannot cause these, while they can cause anything. */
    suspect proof = earliest(reader, is_hardware_proof, dated);
    if (!proof.rule)
        proof = earliest(reader, is_proof, dated);
    if (proof.rule)
        return proof;

    suspect timeout = earliest(reader, has_flag_timeout, none);
    suspect own = own_failure(reader, dated, timeout);
    suspect likely = earliest(reader, is_firm_likely, none);
    bool after_fault = own.rule && own.rule->fact == FACT_KERNEL_FAULT && likely.rule &&
                       likely.rule->cause != CAUSE_DEVICE_ASSERT && leads_to(own, likely);
    if (likely.rule && !after_fault)
        return likely.rule->cause == CAUSE_DEVICE_ASSERT ? likely : settle(reader, likely);

    suspect shared = earliest(reader, is_yielding_likely, none);
    if (shared.rule && !leads_to(own, shared)) {
        suspect warning = settle(reader, shared);
        return warning.rule->cause == shared.rule->cause ? warning : shared;
    }
    suspect ending = earliest(reader, is_outside_ending, none);
    if (ending.rule && !leads_to(own, ending) && !leads_to(timeout, ending))
        return ending;

    suspect remote = first_of_role(reader, ROLE_REMOTE);
    if (own.rule && (own.rule->role == ROLE_SYMPTOM || leads_to(own, remote)))
        return settle(reader, own);
    if (remote.rule)
        return settle(reader, remote);
    suspect warning = earliest(reader, stands_alone, none);
    if (warning.rule)
        return warning;
    return own.rule ? own : first_of_role(reader, ROLE_CLEANUP);
}

long decide(const explain_reader *reader) {
    suspect chosen = choose(reader);
    return chosen.rule ? chosen.rule - explain_rules : -1;
}
