/* Across many jobs: the nodes that keep failing first. */
#include "culprit/hostlist.h"
#include "incident.h"

#include <stdlib.h>
#include <string.h>

static int most_jobs_first(const void *left, const void *right) {
    const explain_offender *a = left, *b = right;
    if (a->job_count != b->job_count)
        return a->job_count < b->job_count ? 1 : -1;
    return strverscmp(a->name, b->name);
}

/* As a host list; NULL if no node failed first twice. */
static char *repeaters(const explain_offenders *offenders) {
    text_list names = {0};
    for (size_t i = 0; i < offenders->count && offenders->nodes[i].job_count > 1; i++)
        text_list_add(&names, "%s", offenders->nodes[i].name);
    char *list = names.count ? hostlist_fold(&names) : NULL;
    text_list_free(&names);
    return list;
}

explain_offenders explain_find_offenders(const explanation *jobs, size_t count) {
    explain_offenders offenders = {.nodes = allocate(count, sizeof *offenders.nodes)};
    for (size_t job = 0; job < count; job++) {
        if (!jobs[job].node)
            continue;
        explain_offender *node = offenders.nodes;
        while (node->name && strcmp(node->name, jobs[job].node) != 0)
            node++;
        offenders.count += !node->name;
        node->name = jobs[job].node;
        node->jobs = grow(node->jobs, node->job_count, sizeof *node->jobs);
        node->jobs[node->job_count++] = job;
    }
    qsort(offenders.nodes, offenders.count, sizeof *offenders.nodes, most_jobs_first);
    char *list = repeaters(&offenders);
    offenders.action =
        list ? text_format(
                   "Test the nodes that failed first more than once: `culprit launch acceptance "
                   "--hosts '%s'`. A node that often holds rank 0 can lead this list without a "
                   "fault.",
                   list)
             : text_copy("No node failed first more than once. `culprit explain LOG` gives a job's "
                         "next step.");
    free(list);
    return offenders;
}

char *explain_jobs_plan(const explanation *jobs, size_t count) {
    explain_offenders offenders = explain_find_offenders(jobs, count);
    explanation hypothesis = {.cause = CAUSE_UNKNOWN, .node = repeaters(&offenders)};
    size_t jobs_with[CAUSE_COUNT] = {0};
    for (size_t i = 0; i < count; i++)
        if (jobs[i].cause != CAUSE_UNKNOWN &&
            ++jobs_with[jobs[i].cause] > jobs_with[hypothesis.cause])
            hypothesis.cause = jobs[i].cause;
    if (hypothesis.node) {
        hypothesis.cause = CAUSE_UNKNOWN;
        hypothesis.candidates[hypothesis.candidate_count++] = CAUSE_GPU_HARDWARE;
        hypothesis.candidates[hypothesis.candidate_count++] = CAUSE_FABRIC;
        hypothesis.candidates[hypothesis.candidate_count++] = CAUSE_NETWORK;
    }
    char *plan = advice_plan(&hypothesis);
    free(hypothesis.node);
    explain_offenders_free(&offenders);
    return plan;
}

void explain_offenders_free(explain_offenders *offenders) {
    for (size_t i = 0; i < offenders->count; i++)
        free(offenders->nodes[i].jobs);
    free(offenders->nodes);
    free(offenders->action);
    *offenders = (explain_offenders){0};
}
