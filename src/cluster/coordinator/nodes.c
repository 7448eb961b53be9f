#include "layout.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static int by_node_then_rank(const void *left, const void *right, void *ranks) {
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    int order = strcmp(((culprit_rank *)ranks)[a].node, ((culprit_rank *)ranks)[b].node);
    return order ? order : a - b;
}

node_table nodes_of_run(const culprit_run *run) {
    size_t count = run->rank_count;
    int32_t *sorted = allocate(count, sizeof *sorted);
    for (size_t rank = 0; rank < count; rank++)
        sorted[rank] = (int32_t)rank;
    qsort_r(sorted, count, sizeof *sorted, by_node_then_rank, run->ranks);
    size_t *place = allocate(count, sizeof *place);
    for (size_t i = 0; i < count; i++)
        place[sorted[i]] = i;

    node_table nodes = {.node_of = allocate(count, sizeof *nodes.node_of),
                        .ranks = allocate(count, sizeof *nodes.ranks),
                        .starts = allocate(count + 1, sizeof *nodes.starts)};
    size_t filled = 0;
    for (size_t rank = 0; rank < count; rank++) {
        const char *name = run->ranks[rank].node;
        size_t i = place[rank];
        if (i > 0 && strcmp(run->ranks[sorted[i - 1]].node, name) == 0)
            continue;
        for (; i < count && strcmp(run->ranks[sorted[i]].node, name) == 0; i++) {
            nodes.node_of[sorted[i]] = (int32_t)nodes.count;
            nodes.ranks[filled++] = sorted[i];
        }
        nodes.starts[++nodes.count] = filled;
    }
    free(sorted);
    free(place);
    return nodes;
}

void nodes_free(node_table *nodes) {
    free(nodes->node_of);
    free(nodes->ranks);
    free(nodes->starts);
    *nodes = (node_table){0};
}

static bool is_short_for(const char *name, const char *full) {
    size_t length = strlen(name);
    return strncasecmp(name, full, length) == 0 &&
           (full[length] == '\0' || (full[length] == '.' && !strchr(name, '.')));
}

const char *node_expected_as(const char *name, const text_list *expected) {
    if (text_list_has(expected, name))
        return name;
    const char *match = NULL;
    for (size_t i = 0; i < expected->count; i++) {
        if (!is_short_for(name, expected->items[i]) && !is_short_for(expected->items[i], name))
            continue;
        if (match)
            return name;
        match = expected->items[i];
    }
    return match ? match : name;
}
