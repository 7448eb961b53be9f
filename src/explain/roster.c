/* Which rank ran on which node, and which one the launchers saw fail. */
#include "incident.h"

#include <signal.h>
#include <string.h>

static void place_rank(job_roster *roster, uint64_t key, int32_t rank, int32_t ranks,
                       text_span node) {
    known_process *process = keyed_add(&roster->processes, key, sizeof *process, MOST_RANKS);
    if (!process || ranks <= process->ranks)
        return; /* a process joins many communicators, and the largest is the job */
    process->rank = rank;
    process->ranks = ranks;
    SET_SPAN(process->node, node);
}

/* Ranks that torchrun itself stopped did not fail. */
static void end_listed_failure(job_roster *roster, text_span code) {
    if (roster->listed_rank < 0)
        return;
    text_span host = {roster->listed_host, strlen(roster->listed_host)};
    place_rank(roster, 2 * ((uint64_t)roster->listed_rank + 1), roster->listed_rank, INT32_MAX,
               host);
    if (code.text[0] != '-' ||
        span_number((text_span){code.text + 1, code.length - 1}) != SIGTERM) {
        sole_number_add(&roster->failed_rank, roster->listed_rank);
        sole_name_add(&roster->failed_node, host.text, host.length);
    }
    roster->listed_rank = -1;
    roster->listed_host[0] = '\0';
}

void roster_learn(explain_reader *reader, const rule_match *match) {
    job_roster *roster = &reader->roster;
    const text_span *groups = match->groups;
    switch (match->rule->fact) {
    case FACT_MEMBER: {
        line_origin origin = origin_of(reader, match);
        int32_t ranks = span_rank(groups[1]);
        if (origin.process)
            place_rank(roster, origin.process, span_rank(groups[0]), ranks, origin.node);
        roster->world = ranks > roster->world ? ranks : roster->world;
        break;
    }
    case FACT_WORLD:
        if (span_rank(groups[0]) > roster->world)
            roster->world = span_rank(groups[0]);
        break;
    case FACT_LAUNCHER:
        roster->labels_are_launchers = true;
        break;
    case FACT_FAILED_HOST:
        SET_SPAN(roster->listed_host, groups[0]);
        break;
    case FACT_FAILED_RANK:
        roster->listed_rank = span_rank(groups[0]);
        break;
    case FACT_FAILED_CODE:
        end_listed_failure(roster, groups[0]);
        break;
    case FACT_FAILED_TASK:
        if (groups[3].text && roster->failed_task.seen)
            break; /* srun itself kills the tasks that are left */
        sole_name_add(&roster->failed_task_node, groups[0].text, groups[0].length);
        sole_number_add(&roster->failed_task, span_rank(groups[1]));
        roster->failed_task.differs |= groups[2].length > 0;
        break;
    case FACT_FAILED_PROCESS:
        sole_number_add(&roster->failed_task, span_rank(groups[0]));
        sole_name_add(&roster->failed_task_node, groups[1].text, groups[1].length);
        break;
    default:
        sole_name_add(&roster->lost_node, groups[0].text, groups[0].length);
    }
}

const char *roster_node_of(const job_roster *roster, int32_t rank) {
    for (size_t i = 0; i < roster->processes.count; i++) {
        const known_process *process = roster->processes.items[i];
        if (process->rank == rank && process->ranks >= roster->world && process->node[0])
            return process->node;
    }
    return NULL;
}
