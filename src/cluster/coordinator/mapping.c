/* Ranks to devices. Indices mean nothing between processes: under Slurm's per-task binding every
 * rank calls its own GPU 0. So devices are told apart by UUID, and matched within each node. */
#include "layout.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const culprit_device_info *info;
    int32_t owner; /* a rank, or -1 */
    int users;
    bool tried;
} node_device;

typedef struct {
    node_device *devices;
    size_t count;
    const visible_devices *visible;
} node_matching;

static bool can_see(const visible_devices *visible, const char *uuid) {
    for (size_t i = 0; i < visible->count; i++)
        if (strcmp(visible->devices[i].uuid, uuid) == 0)
            return true;
    return false;
}

static int by_address(const void *left, const void *right) {
    const culprit_device_info *a = ((const node_device *)left)->info;
    const culprit_device_info *b = ((const node_device *)right)->info;
    int order = strcmp(a->pci, b->pci);
    return order ? order : strverscmp(a->uuid, b->uuid);
}

static void gather_devices(node_matching *node, const int32_t *ranks, size_t count) {
    for (size_t local = 0; local < count; local++) {
        const visible_devices *visible = &node->visible[ranks[local]];
        for (size_t i = 0; i < visible->count; i++) {
            size_t known = 0;
            while (known < node->count &&
                   strcmp(node->devices[known].info->uuid, visible->devices[i].uuid) != 0)
                known++;
            if (known < node->count)
                continue;
            node->devices = grow(node->devices, node->count, sizeof *node->devices);
            node->devices[node->count++] = (node_device){&visible->devices[i], -1, 0, false};
        }
    }
    if (node->count > 0)
        qsort(node->devices, node->count, sizeof *node->devices, by_address);
}

/* Takes a free device, or else one whose owner can move to another. */
static bool claim(node_matching *node, int32_t rank) {
    for (int displace = 0; displace <= 1; displace++) {
        for (size_t i = 0; i < node->count; i++) {
            node_device *device = &node->devices[i];
            if (device->tried || (device->owner >= 0) != displace ||
                !can_see(&node->visible[rank], device->info->uuid))
                continue;
            device->tried = true;
            if (!displace || claim(node, device->owner)) {
                device->owner = rank;
                return true;
            }
        }
    }
    return false;
}

static void double_up(node_matching *node, culprit_run *run, int32_t rank) {
    node_device *least = NULL;
    for (size_t i = 0; i < node->count; i++)
        if (can_see(&node->visible[rank], node->devices[i].info->uuid) &&
            (!least || node->devices[i].users < least->users))
            least = &node->devices[i];
    if (!least)
        return;
    least->users++;
    run->ranks[rank].device = *least->info;
}

void map_devices(culprit_run *run, const node_table *nodes, const visible_devices *visible,
                 bool share) {
    for (size_t index = 0; index < nodes->count; index++) {
        const int32_t *ranks = node_ranks(nodes, index);
        size_t count = node_size(nodes, index);
        node_matching node = {.visible = visible};
        gather_devices(&node, ranks, count);
        for (size_t local = 0; local < count; local++) {
            claim(&node, ranks[local]);
            for (size_t i = 0; i < node.count; i++)
                node.devices[i].tried = false;
        }
        for (size_t i = 0; i < node.count; i++)
            if (node.devices[i].owner >= 0)
                run->ranks[node.devices[i].owner].device = *node.devices[i].info;
        for (size_t local = 0; local < count; local++) {
            run->ranks[ranks[local]].node_devices = (int32_t)node.count;
            if (share && !run->ranks[ranks[local]].device.uuid[0])
                double_up(&node, run, ranks[local]);
        }
        free(node.devices);
    }
}

static int by_uuid(const void *left, const void *right, void *ranks) {
    return strcmp(((culprit_rank *)ranks)[*(const size_t *)left].device.uuid,
                  ((culprit_rank *)ranks)[*(const size_t *)right].device.uuid);
}

void find_shared_devices(const culprit_run *run, bool *shared) {
    size_t *sorted = allocate(run->rank_count, sizeof *sorted);
    for (size_t rank = 0; rank < run->rank_count; rank++)
        sorted[rank] = rank;
    qsort_r(sorted, run->rank_count, sizeof *sorted, by_uuid, run->ranks);
    for (size_t i = 1; i < run->rank_count; i++)
        if (run->ranks[sorted[i]].device.uuid[0] &&
            by_uuid(&sorted[i - 1], &sorted[i], run->ranks) == 0)
            shared[sorted[i - 1]] = shared[sorted[i]] = true;
    free(sorted);
}
