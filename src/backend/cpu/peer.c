/* A second buffer stands in for a peer, so that the routes and their faults can be drilled. */
#include "culprit/backend/peer.h"
#include "cpu_backend.h"
#include "culprit/backend/device.h"

static bool list(culprit_device *device, peer_info *found, size_t capacity, size_t *count) {
    (void)device;
    *count = capacity > 0;
    if (*count)
        *found = (peer_info){.name = "a second buffer", .direct = true};
    return true;
}

static bool open_link(culprit_device *device, peer_link *link, size_t bytes) {
    return cpu_device_ops.allocate(device, bytes, &link->block);
}

static bool enable_direct(culprit_device *device, peer_link *link) {
    (void)device;
    return link->info.direct;
}

static bool copy(culprit_device *device, const peer_link *link, peer_route route, void *to,
                 const void *from, size_t bytes) {
    (void)link;
    (void)route;
    return cpu_device_ops.upload(device, to, from, bytes);
}

static bool close_link(culprit_device *device, peer_link *link) {
    return cpu_device_ops.release(device, link->block);
}

const struct peer_ops cpu_peer_ops = {
    .list = list,
    .open = open_link,
    .enable_direct = enable_direct,
    .copy = copy,
    .close = close_link,
};
