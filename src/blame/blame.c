/* From a run to its diagnosis. */
#include "blame.h"

#include "blame_inquiry.h"

#include <stdlib.h>

static void list_nodes(const inquiry *self, draft *item) {
    rank_span nodes = {0};
    span_sort(&item->ranks);
    for (size_t i = 0; i < item->ranks.count; i++)
        span_add(&nodes, self->file.node_of[item->ranks.ranks[i]]);
    if (item->node != NO_NODE)
        span_add(&nodes, item->node);
    span_sort(&nodes);
    for (size_t i = 0; i < nodes.count; i++)
        text_list_add(&item->finding.nodes, "%s",
                      dossier_node_name(&self->file, (size_t)nodes.ranks[i]));
    free(nodes.ranks);
}

static void hand_over(inquiry *self, culprit_diagnosis *diagnosis) {
    diagnosis->findings = allocate(self->draft_count, sizeof *diagnosis->findings);
    for (int confirmed = 1; confirmed >= 0; confirmed--)
        for (size_t i = 0; i < self->draft_count; i++) {
            draft *item = &self->drafts[i];
            if (item->finding.confirmed != confirmed)
                continue;
            item->finding.ranks = item->ranks.ranks;
            item->finding.rank_count = item->ranks.count;
            diagnosis->findings[diagnosis->finding_count++] = item->finding;
        }
}

culprit_diagnosis blame_run(const culprit_run *run) {
    inquiry self = inquiry_open(run);
    inquiry_explain_faults_of_hosts(&self);
    inquiry_explain_stack_splits(&self);
    inquiry_explain_plan_values(&self);
    inquiry_explain_columns(&self);
    inquiry_explain_commands(&self);
    inquiry_explain_software_and_hosts(&self);
    inquiry_explain_boundaries(&self);
    inquiry_explain_common_ends(&self);
    inquiry_explain_rows(&self);
    inquiry_explain_faults_of_devices(&self);
    inquiry_explain_presence(&self);
    inquiry_explain_paths(&self);

    for (size_t i = 0; i < self.draft_count; i++)
        list_nodes(&self, &self.drafts[i]);
    inquiry_write_evidence(&self);
    inquiry_note_odd_software(&self);
    for (size_t i = 0; i < self.draft_count; i++)
        inquiry_advise(&self, &self.drafts[i]);

    culprit_diagnosis diagnosis = {0};
    inquiry_judge_nodes(&self, &diagnosis);
    inquiry_list_blind_spots(&self, &diagnosis);
    hand_over(&self, &diagnosis);
    inquiry_close(&self);
    return diagnosis;
}
