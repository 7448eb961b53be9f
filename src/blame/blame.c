/* One finding for each rank that failed, and one for each failed joint part. */
#include "blame.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static culprit_finding *add_finding(culprit_diagnosis *diagnosis, culprit_scope scope,
                                    const culprit_cell *cell, size_t case_index) {
    diagnosis->findings =
        grow(diagnosis->findings, diagnosis->finding_count, sizeof *diagnosis->findings);
    culprit_finding *finding = &diagnosis->findings[diagnosis->finding_count++];
    *finding = (culprit_finding){.scope = scope,
                                 .cause = cell->cause,
                                 .case_index = (int32_t)case_index,
                                 .action = text_copy("Run the plan again on these nodes."),
                                 .time = NAN,
                                 .measured = NAN,
                                 .limit = NAN};
    return finding;
}

static void name_rank(const culprit_run *run, culprit_finding *finding, size_t rank) {
    finding->ranks = grow(finding->ranks, finding->rank_count, sizeof *finding->ranks);
    finding->ranks[finding->rank_count++] = (int32_t)rank;
    if (!text_list_has(&finding->nodes, run->ranks[rank].node))
        text_list_add(&finding->nodes, "%s", run->ranks[rank].node);
    const culprit_cell *cell = run_cell(run, rank, finding->case_index);
    if (finding->evidence.count < 4)
        text_list_add(&finding->evidence, "rank %zu: %s in %s", rank, status_name(cell->seen),
                      run->cases[finding->case_index].label);
}

static bool failed_itself(const culprit_cell *cell) {
    return status_is_failure(cell->seen) && cell->basis != BASIS_SHARED;
}

static bool case_has_culprit(const culprit_run *run, size_t case_index) {
    for (size_t rank = 0; rank < run->rank_count; rank++)
        if (failed_itself(run_cell(run, rank, case_index)))
            return true;
    return false;
}

static culprit_node_verdict *node_named(culprit_diagnosis *diagnosis, const char *name) {
    for (size_t i = diagnosis->node_count; i-- > 0;)
        if (strcmp(diagnosis->nodes[i].name, name) == 0)
            return &diagnosis->nodes[i];
    diagnosis->nodes = grow(diagnosis->nodes, diagnosis->node_count, sizeof *diagnosis->nodes);
    diagnosis->nodes[diagnosis->node_count] = (culprit_node_verdict){.name = text_copy(name)};
    return &diagnosis->nodes[diagnosis->node_count++];
}

static void judge_rank(const culprit_run *run, size_t rank, culprit_diagnosis *diagnosis) {
    culprit_node_verdict *node = node_named(diagnosis, run->ranks[rank].node);
    bool finished = run->complete, verified = false;
    for (size_t i = 0; i < run->case_count; i++) {
        const culprit_cell *cell = run_cell(run, rank, i);
        if (failed_itself(cell)) {
            culprit_finding *finding = add_finding(diagnosis, SCOPE_DEVICE, cell, i);
            finding->confirmed = cell->basis != BASIS_TIE;
            name_rank(run, finding, rank);
            node->verdict = VERDICT_FAIL;
            node->hardware_blamed = true;
            return;
        }
        finished &= cell->seen == STATUS_PASS || cell->seen == STATUS_UNSUPPORTED;
        verified |= cell->elements > 0;
    }
    if (finished && verified)
        return;
    text_list_add(&diagnosis->gaps, "rank %zu did not pass all its planned work", rank);
    if (node->verdict == VERDICT_PASS)
        node->verdict = VERDICT_INCOMPLETE;
}

culprit_diagnosis blame_run(const culprit_run *run) {
    culprit_diagnosis diagnosis = {0};
    for (size_t rank = 0; rank < run->rank_count; rank++)
        judge_rank(run, rank, &diagnosis);
    for (size_t i = 0; i < run->case_count; i++) {
        if (case_has_culprit(run, i))
            continue;
        culprit_finding *finding = NULL;
        for (size_t rank = 0; rank < run->rank_count; rank++) {
            if (!status_is_failure(run_cell(run, rank, i)->seen))
                continue;
            if (!finding)
                finding = add_finding(&diagnosis, SCOPE_GROUP, run_cell(run, rank, i), i);
            name_rank(run, finding, rank);
        }
    }
    if (run->rank_count == 0)
        text_list_add(&diagnosis.gaps, "no rank took part");
    diagnosis.verdict = diagnosis.finding_count ? VERDICT_FAIL
                        : diagnosis.gaps.count  ? VERDICT_INCOMPLETE
                                                : VERDICT_PASS;
    return diagnosis;
}

blame_round blame_next_retests(const culprit_run *run, size_t case_index) {
    (void)run;
    (void)case_index;
    return (blame_round){0};
}

void blame_round_free(blame_round *round) {
    for (size_t i = 0; i < round->count; i++)
        free(round->retests[i].ranks);
    free(round->retests);
    *round = (blame_round){0};
}

void blame_mark_case(const culprit_run *run, size_t case_index, uint8_t *statuses) {
    bool explained = case_has_culprit(run, case_index);
    for (size_t rank = 0; rank < run->rank_count; rank++) {
        const culprit_cell *cell = run_cell(run, rank, case_index);
        bool victim = explained && status_is_failure(cell->seen) && cell->basis == BASIS_SHARED;
        statuses[rank] = victim ? STATUS_BLOCKED : cell->seen;
    }
}

void blame_exclusions(const culprit_run *run, size_t case_index, bool *excluded) {
    for (size_t rank = 0; rank < run->rank_count; rank++)
        if (failed_itself(run_cell(run, rank, case_index)))
            excluded[rank] = true;
}
