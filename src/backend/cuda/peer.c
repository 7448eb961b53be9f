/* Copies to and from the other GPUs that this process can see. */
#include "culprit/backend/peer.h"
#include "cuda_backend.h"

#include <ctype.h>

static bool describe(culprit_device *device, int ordinal, peer_info *info) {
    int own = cuda_of(device)->ordinal, mode = 0, outward = 0, inward = 0;
    *info = (peer_info){.ordinal = ordinal};
    if (!CUDA_OK(device, cudaDeviceGetPCIBusId(info->name, sizeof info->name, ordinal)) ||
        !CUDA_OK(device, cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, ordinal)) ||
        !CUDA_OK(device, cudaDeviceCanAccessPeer(&outward, own, ordinal)) ||
        !CUDA_OK(device, cudaDeviceCanAccessPeer(&inward, ordinal, own)))
        return false;
    for (char *letter = info->name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    info->reserved = mode != cudaComputeModeDefault;
    info->direct = outward && inward;
    return true;
}

static bool list(culprit_device *device, peer_info *found, size_t capacity, size_t *count) {
    int visible = 0;
    *count = 0;
    if (!CUDA_OK(device, cudaGetDeviceCount(&visible)))
        return false;
    for (int step = 1; step < visible && *count < capacity; step++, ++*count)
        if (!describe(device, (cuda_of(device)->ordinal + step) % visible, &found[*count]))
            return false;
    return true;
}

/* The first visit makes a context on the peer. */
static bool visit(culprit_device *device, const peer_link *link) {
    return CUDA_OK(device, cudaSetDevice(link->info.ordinal));
}

static bool come_home(culprit_device *device, bool succeeded) {
    return CUDA_OK(device, cudaSetDevice(cuda_of(device)->ordinal)) && succeeded;
}

static bool open_link(culprit_device *device, peer_link *link, size_t bytes) {
    link->opened = visit(device, link);
    return come_home(device, link->opened && CUDA_OK(device, cudaMalloc(&link->block, bytes)));
}

static bool enable_direct(culprit_device *device, peer_link *link) {
    link->mapped = CUDA_OK(device, cudaDeviceEnablePeerAccess(link->info.ordinal, 0));
    return link->mapped &&
           come_home(device,
                     visit(device, link) &&
                         CUDA_OK(device, cudaDeviceEnablePeerAccess(cuda_of(device)->ordinal, 0)));
}

static bool copy(culprit_device *device, const peer_link *link, peer_route route, void *to,
                 const void *from, size_t bytes) {
    const cuda_state *state = cuda_of(device);
    if (route == PEER_UPLOAD || route == PEER_DOWNLOAD) {
        enum cudaMemcpyKind kind =
            route == PEER_UPLOAD ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
        return come_home(device, visit(device, link) &&
                                     CUDA_OK(device, cudaMemcpy(to, from, bytes, kind)) &&
                                     CUDA_OK(device, cudaDeviceSynchronize()));
    }
    int target = route == PEER_DIRECT_OUT ? link->info.ordinal : state->ordinal;
    int source = route == PEER_DIRECT_OUT ? state->ordinal : link->info.ordinal;
    return CUDA_OK(device, cudaMemcpyPeerAsync(to, target, from, source, bytes, state->stream)) &&
           cuda_wait(device);
}

/* cudaDeviceReset ends this process's context on the current device, with its memory. It does
 * nothing to the GPU or to other processes. */
static bool close_link(culprit_device *device, peer_link *link) {
    if (!link->opened)
        return true;
    bool unmapped =
        !link->mapped || CUDA_OK(device, cudaDeviceDisablePeerAccess(link->info.ordinal));
    return come_home(device, visit(device, link) && CUDA_OK(device, cudaDeviceReset())) && unmapped;
}

const struct peer_ops cuda_peer_ops = {
    .list = list,
    .open = open_link,
    .enable_direct = enable_direct,
    .copy = copy,
    .close = close_link,
};
