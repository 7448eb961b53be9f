/* Who is missing: lost ranks, absent nodes, GPUs that a node should have, and GPUs taken twice. */
#include "blame_inquiry.h"

#include "culprit/hostlist.h"

#include <stdlib.h>
#include <string.h>

static bool is_lost(const inquiry *self, size_t rank) {
    for (size_t i = 0; self->failed_on[rank] > 0 && i < self->run->case_count; i++)
        if (inquiry_mark(self, i, rank)->cause == CAUSE_LOST)
            return true;
    return self->run->ranks[rank].state == RANK_LOST;
}

static size_t count_lost(const inquiry *self, rank_span node) {
    size_t count = 0;
    for (size_t i = 0; i < node.count; i++)
        count += is_lost(self, (size_t)node.ranks[i]);
    return count;
}

static void take_lost(inquiry *self, int32_t number, int32_t rank, bool tell) {
    inquiry_name(self, number, rank);
    for (size_t i = 0; i < self->run->case_count; i++)
        if (mark_is_open(inquiry_mark(self, i, (size_t)rank)))
            inquiry_take(self, number, i, (size_t)rank);
    if (tell)
        text_list_add(&inquiry_finding(self, number)->evidence,
                      "rank %d fell silent; it was last heard %.0f s into the run", rank,
                      self->run->ranks[rank].last_heard);
}

static int32_t add_lost(inquiry *self, culprit_scope scope, size_t node, int32_t rank, bool sure) {
    int32_t number = inquiry_add(self, scope, CAUSE_LOST, (int32_t)node);
    inquiry_finding(self, number)->confirmed = sure;
    inquiry_finding(self, number)->time = self->run->ranks[rank].last_heard;
    return number;
}

static void explain_lost(inquiry *self) {
    size_t lost_nodes = 0;
    for (size_t i = 0; i < self->file.node_count; i++) {
        rank_span node = dossier_node(&self->file, i);
        lost_nodes += count_lost(self, node) == node.count;
    }
    /* When all others fall silent at once, it may be the listener that is cut off. */
    bool sure = lost_nodes < 2 || lost_nodes + 1 < self->file.node_count;
    for (size_t i = 0; i < self->file.node_count; i++) {
        rank_span node = dossier_node(&self->file, i);
        bool whole = count_lost(self, node) == node.count;
        int32_t number = whole ? add_lost(self, SCOPE_NODE, i, node.ranks[0], sure) : NO_DRAFT;
        for (size_t j = 0; j < node.count; j++) {
            int32_t rank = node.ranks[j], known = self->named_by[rank];
            if (!is_lost(self, (size_t)rank))
                continue;
            if (!whole)
                number = known != NO_DRAFT && inquiry_finding(self, known)->scope == SCOPE_DEVICE
                             ? known
                             : add_lost(self, SCOPE_DEVICE, i, rank, true);
            take_lost(self, number, rank, !whole || j == 0);
        }
    }
}

static bool took_part(const dossier *file, const char *name) {
    size_t low = 0, high = file->node_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = strverscmp(name, dossier_node_name(file, middle));
        if (order == 0)
            return true;
        low = order > 0 ? middle + 1 : low;
        high = order > 0 ? high : middle;
    }
    return false;
}

static void explain_absent(inquiry *self) {
    text_list expected = {0};
    culprit_error error;
    self->bad_host_list = !hostlist_expand(self->run->expected_nodes, &expected, &error);
    for (size_t i = 0; !self->bad_host_list && i < expected.count; i++) {
        if (took_part(&self->file, expected.items[i]))
            continue;
        text_list_add(&self->absent_nodes, "%s", expected.items[i]);
        int32_t number = inquiry_add(self, SCOPE_NODE, CAUSE_ABSENT, NO_NODE);
        culprit_finding *finding = inquiry_finding(self, number);
        finding->confirmed = true;
        text_list_add(&finding->nodes, "%s", expected.items[i]);
        text_list_add(&finding->evidence, "%s was expected, and no rank answered from it",
                      expected.items[i]);
    }
    text_list_free(&expected);
}

static int compare_uuids(const void *left, const void *right, void *context) {
    const culprit_rank *ranks = context;
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    int order = strcmp(ranks[a].device.uuid, ranks[b].device.uuid);
    return order ? order : a - b;
}

/* Counts each node's devices that have a rank, and returns the ranks that share one. */
static rank_span count_devices(inquiry *self) {
    const culprit_rank *ranks = self->run->ranks;
    size_t count = self->run->rank_count;
    int32_t *order = allocate(count, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = (int32_t)i;
    qsort_r(order, count, sizeof *order, compare_uuids, (void *)ranks);
    rank_span sharing = {0};
    size_t *last_counted = allocate(self->file.node_count, sizeof *last_counted);
    for (size_t i = 0, device = 0; i < count; i++) {
        const char *uuid = ranks[order[i]].device.uuid;
        int32_t node = self->file.node_of[order[i]];
        if (!uuid[0])
            continue;
        if (i == 0 || strcmp(ranks[order[i - 1]].device.uuid, uuid) != 0) {
            device++;
        } else {
            span_add(&sharing, order[i - 1]);
            span_add(&sharing, order[i]);
        }
        self->ranked_devices[node] += last_counted[node] != device;
        last_counted[node] = device;
    }
    free(order);
    free(last_counted);
    span_sort(&sharing);
    return sharing;
}

static void explain_sharing(inquiry *self, rank_span sharing) {
    int32_t number = 0;
    while ((size_t)number < self->draft_count &&
           inquiry_finding(self, number)->cause != CAUSE_RANK_MAPPING)
        number++;
    if ((size_t)number == self->draft_count)
        inquiry_add(self, SCOPE_CONFIG, CAUSE_RANK_MAPPING, NO_NODE);
    char *names = span_text(sharing);
    inquiry_finding(self, number)->confirmed = true;
    text_list_add(&inquiry_finding(self, number)->evidence,
                  "%s do not each have a GPU of their own: rank %d is on %s, as is another", names,
                  sharing.ranks[0], self->run->ranks[sharing.ranks[0]].device.uuid);
    free(names);
}

int32_t inquiry_visible_devices(const inquiry *self, size_t node) {
    rank_span ranks = dossier_node(&self->file, node);
    int32_t count = self->ranked_devices[node];
    for (size_t i = 0; i < ranks.count; i++)
        if (self->run->ranks[ranks.ranks[i]].node_devices > count)
            count = self->run->ranks[ranks.ranks[i]].node_devices;
    return count;
}

static const char *model_on(const inquiry *self, size_t node) {
    return self->run->ranks[dossier_node(&self->file, node).ranks[0]].device.model;
}

/* By node: the number of GPUs that two thirds of the nodes of its model show, or 0. */
static int32_t *usual_counts(const inquiry *self) {
    size_t nodes = self->file.node_count;
    int32_t *usual = allocate(nodes, sizeof *usual);
    bool *done = allocate(nodes, sizeof *done);
    float *counts = allocate(nodes, sizeof *counts);
    bool real_gpus = strcmp(self->run->backend, "cpu") != 0 && !self->run->shared_gpu;
    for (size_t first = 0; real_gpus && first < nodes; first++) {
        size_t alike = 0, level = 0;
        for (size_t i = first; !done[first] && i < nodes; i++)
            if (strcmp(model_on(self, i), model_on(self, first)) == 0)
                counts[alike++] = (float)inquiry_visible_devices(self, i);
        double median = odds_median(counts, alike);
        for (size_t i = 0; i < alike; i++)
            level += counts[i] == median;
        for (size_t i = first; alike > 0 && i < nodes; i++)
            if (strcmp(model_on(self, i), model_on(self, first)) == 0) {
                done[i] = true;
                usual[i] = 3 * level >= 2 * alike ? (int32_t)median : 0;
            }
    }
    free(done);
    free(counts);
    return usual;
}

/* A node that shows no GPU because it is lost, or its driver is bad, has its finding already. */
static bool is_accounted_for(const inquiry *self, size_t index) {
    rank_span node = dossier_node(&self->file, index);
    for (size_t j = 0; j < node.count; j++) {
        size_t rank = (size_t)node.ranks[j];
        for (size_t i = 0; !self->run->ranks[rank].device.uuid[0] && i < self->run->case_count;
             i++) {
            int32_t owner = inquiry_mark(self, i, rank)->owner;
            if (owner != NO_DRAFT && (inquiry_finding(self, owner)->scope != SCOPE_NODE ||
                                      inquiry_finding(self, owner)->cause != CAUSE_NO_DEVICE))
                return true;
        }
        if (!self->run->ranks[rank].device.uuid[0] && is_lost(self, rank))
            return true;
    }
    return false;
}

static void explain_missing_gpus(inquiry *self) {
    int32_t *usual = usual_counts(self), expected = self->run->expected_gpus;
    for (size_t node = 0; node < self->file.node_count; node++) {
        int32_t seen = inquiry_visible_devices(self, node);
        int32_t wanted = expected > 0 ? expected : usual[node];
        /* A run that ended before the ranks said what they see has counted nothing. */
        bool counted = seen > 0 || self->failed_on[dossier_node(&self->file, node).ranks[0]] > 0;
        if (seen >= wanted || !counted || is_accounted_for(self, node))
            continue;
        int32_t number = inquiry_on_node(self, SCOPE_NODE, CAUSE_NO_DEVICE, (int32_t)node, NULL);
        culprit_finding *finding = inquiry_finding(self, number);
        finding->confirmed |= expected > 0;
        finding->measured = seen;
        finding->limit = wanted;
        SET_FIELD(finding->unit, "GPUs");
        text_list_add(&finding->evidence, "%s shows %d GPU%s; %s %d",
                      dossier_node_name(&self->file, node), seen, seen == 1 ? "" : "s",
                      expected > 0 ? "the plan expects" : "like nodes show", wanted);
        text_list_add(
            &finding->alternatives,
            "the job was given fewer GPUs there: compare `nvidia-smi -L` outside the job");
    }
    free(usual);
}

void inquiry_explain_presence(inquiry *self) {
    explain_lost(self);
    explain_absent(self);
    rank_span sharing = count_devices(self);
    if (sharing.count > 0 && !self->run->shared_gpu)
        explain_sharing(self, sharing);
    free(sharing.ranks);
    explain_missing_gpus(self);
}
