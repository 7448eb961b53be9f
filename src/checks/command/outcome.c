/* From how the program ended to the job's result and events. */
#include "command_check.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum {
    EVIDENCE_KEPT = 3
};

bool outcome_wants_retry(const command_attempt *first) {
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    return attempt_failed(first) && first->end != END_TIMED_OUT && first->end != END_NOT_BEGUN &&
           !(blocking && strcmp(blocking, "1") == 0);
}

static void keep_line(culprit_job *job, const char *stage, const char *text) {
    culprit_event event = event_new(EVENT_OUTPUT);
    SET_FIELD(event.stage, "%s", stage);
    SET_FIELD(event.text, "%s", text);
    job->host->event(job->host, &event);
}

/* The lines that decided come first: reports quote them, and they may be far from the end. */
static void keep_evidence(const command_attempt *attempt, const explanation *found) {
    if (attempt->matched[0])
        keep_line(attempt->job, "evidence", attempt->matched);
    for (size_t i = 0; i < found->evidence.count && i < EVIDENCE_KEPT; i++)
        keep_line(attempt->job, "evidence", found->evidence.items[i].text);
}

static void keep_last_lines(const command_attempt *attempt, const char *stage, uint64_t most) {
    uint64_t first = attempt->line_count > most ? attempt->line_count - most : 0;
    for (uint64_t line = first; line < attempt->line_count; line++)
        keep_line(attempt->job, stage, attempt->last_lines[line % KEPT_LINES]);
}

void outcome_keep_output(const command_attempt *attempt) {
    keep_evidence(attempt, &attempt->found);
    keep_last_lines(attempt, "command", KEPT_LINES);
}

void outcome_count(const command_attempt *first) {
    const explanation *found = &first->found;
    first->job->result.elements = first->end == END_ITSELF;
    if (first->end == END_ITSELF && !attempt_failed(first) && found->cause != CAUSE_UNKNOWN)
        job_blind_spot(first->job,
                       "the program exited 0, but its output shows %s; `fail_on` can "
                       "make that a failure",
                       cause_name(found->cause));
}

/* No machine is at fault for a path that the user gave, even where only one node lacks it. */
static void record_start_error(const command_attempt *attempt) {
    culprit_job *job = attempt->job;
    const char *program = job->spec->command.items[0];
    int error = attempt->report.start_error;
    bool is_users = error == ENOENT || error == EACCES || error == ENOTDIR || error == ENOEXEC ||
                    error == E2BIG || error == ENAMETOOLONG || error == ELOOP;
    const char *hint = error != ENOENT ? ""
                       : strchr(program, ' ')
                           ? "; no shell splits it, so give each argument by itself"
                       : !strchr(program, '/') ? "; it is not on PATH"
                                               : "; or the interpreter on its #! line is missing";
    job_stage(job, "start");
    job->result.error_code = 127;
    job_fail(job, STATUS_ERROR, is_users ? CAUSE_COMMAND_FAILED : CAUSE_HOST_LIMITS, BASIS_OWN,
             "cannot start '%.160s': %s%s", program, strerror(error), hint);
    if (!is_users)
        return;
    culprit_event event = event_new(EVENT_FAULT);
    event.scope = SCOPE_WORKLOAD;
    event.cause = CAUSE_COMMAND_FAILED;
    event.remedy = REMEDY_RECONFIGURE;
    SET_FIELD(event.text, "%s", job->result.message);
    job->host->event(job->host, &event);
}

static culprit_status describe_ending(const command_attempt *attempt, text_buffer *message,
                                      int32_t *code) {
    int status = attempt->report.wait_status;
    bool crashed = attempt->end == END_ITSELF && WIFSIGNALED(status);
    *code = attempt->end != END_ITSELF ? 0 : crashed ? WTERMSIG(status) : WEXITSTATUS(status);
    if (attempt->end == END_TIMED_OUT) {
        text_append(message, "still running after %s",
                    case_text(attempt->job->spec, "timeout", "1h"));
        return STATUS_HANG;
    }
    if (crashed)
        text_append(message, "ended by signal %d (%s)", *code, strsignal(*code));
    else if (*code != 0)
        text_append(message, "exit code %d", *code);
    else
        text_append(message, "%s",
                    attempt->matched[0] ? "fail_on matched" : "stopped with its job");
    return crashed ? STATUS_CRASH : STATUS_ERROR;
}

static void describe_retry(const command_attempt *retry, text_buffer *message) {
    if (attempt_failed(retry) && retry->found.place)
        text_append(message, "; with CUDA_LAUNCH_BLOCKING=1 it fails at %.120s",
                    retry->found.place);
    else if (!attempt_failed(retry) && retry->end == END_ITSELF)
        text_append(
            message,
            "; a retry with CUDA_LAUNCH_BLOCKING=1 passed, so it is intermittent or a race");
}

/* Synchronous launches can turn a vague error into the real one, but never into none. */
static const explanation *best_explanation(const command_attempt *first,
                                           const command_attempt *retry) {
    if (!retry || !attempt_failed(retry) || retry->found.cause == CAUSE_UNKNOWN ||
        retry->found.shared)
        return &first->found;
    culprit_cause cause = retry->found.cause;
    bool fits = first->found.cause == CAUSE_DEVICE_ASSERT && cause == CAUSE_BAD_INDEX;
    for (size_t i = 0; i < first->found.candidate_count; i++)
        fits |= first->found.candidates[i] == cause;
    bool said_nothing = first->found.cause == CAUSE_UNKNOWN && first->found.candidate_count == 0;
    return fits || said_nothing ? &retry->found : &first->found;
}

void outcome_record(const command_attempt *first, const command_attempt *retry,
                    culprit_basis basis) {
    culprit_job *job = first->job;
    if (first->end == END_NOT_BEGUN) {
        record_start_error(first);
        return;
    }
    text_buffer message = {0};
    culprit_status status = describe_ending(first, &message, &job->result.error_code);
    if (retry)
        describe_retry(retry, &message);
    const explanation *found = best_explanation(first, retry);
    const char *last =
        first->line_count ? first->last_lines[(first->line_count - 1) % KEPT_LINES] : "";
    const char *why = found->cause != CAUSE_UNKNOWN || found->candidate_count ? found->summary
                      : first->matched[0]                                     ? first->matched
                      : found->evidence.count && !found->shared ? found->evidence.items[0].text
                                                                : last;
    culprit_cause unexplained = status == STATUS_HANG ? CAUSE_HANG : CAUSE_COMMAND_FAILED;
    job_fail(job, status, found->cause == CAUSE_UNKNOWN ? unexplained : found->cause, basis,
             "%s%s%s", message.text, why[0] ? ": " : "", why);
    text_make_printable(job->result.message);
    free(message.text);

    keep_evidence(first, found);
    keep_last_lines(first, "command", KEPT_LINES);
    if (retry && attempt_failed(retry))
        keep_last_lines(retry, "CUDA_LAUNCH_BLOCKING=1", KEPT_LINES / 2);
    if (found->cause != CAUSE_UNKNOWN || found->candidate_count)
        job_note(job, "%s", found->action);
    if (first->report.survivors > 0)
        job_blind_spot(
            job, "%d of the program's processes could not be killed, and may still hold the GPU",
            first->report.survivors);
}
