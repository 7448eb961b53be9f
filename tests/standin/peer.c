/* The runtime's calls between GPUs. */
#include "standin.h"

#include <string.h>

static cudaError_t status_of(int device) {
    return standin_status(standin_gpu_at(device) ? cudaSuccess : cudaErrorInvalidDevice);
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device) {
    if (attr == cudaDevAttrComputeMode)
        *value = standin_has_fault("exclusive") ? cudaComputeModeExclusiveProcess
                                                : cudaComputeModeDefault;
    else if (attr == cudaDevAttrMaxSharedMemoryPerBlockOptin)
        *value = 64 << 10;
    else if (attr == cudaDevAttrIntegrated)
        *value = standin_has_fault("integrated");
    else
        standin_refuse("no attribute %d", (int)attr);
    return status_of(device);
}

cudaError_t cudaDeviceCanAccessPeer(int *canAccessPeer, int device, int peerDevice) {
    *canAccessPeer = device != peerDevice && !standin_has_fault("no-p2p");
    return status_of(device) ? status_of(device) : status_of(peerDevice);
}

cudaError_t cudaDeviceEnablePeerAccess(int peerDevice, unsigned int flags) {
    cudaError_t status = status_of(peerDevice);
    if (status || (status = standin_enter()))
        return status;
    const standin_gpu *peer = standin_gpu_at(peerDevice);
    if (flags != 0 || peer == standin_current() || standin_has_fault("no-p2p"))
        standin_refuse("peer access that cudaDeviceCanAccessPeer denies");
    if (standin_peer_allowed(standin_current(), peer))
        return standin_status(cudaErrorPeerAccessAlreadyEnabled);
    standin_allow_peer(standin_current(), peer, true);
    return cudaSuccess;
}

cudaError_t cudaDeviceDisablePeerAccess(int peerDevice) {
    cudaError_t status = status_of(peerDevice);
    if (status || (status = standin_enter()))
        return status;
    if (!standin_peer_allowed(standin_current(), standin_gpu_at(peerDevice)))
        return standin_status(cudaErrorPeerAccessNotEnabled);
    standin_allow_peer(standin_current(), standin_gpu_at(peerDevice), false);
    return cudaSuccess;
}

cudaError_t cudaMemcpyPeerAsync(void *dst, int dstDevice, const void *src, int srcDevice,
                                size_t count, cudaStream_t stream) {
    if (status_of(dstDevice) || status_of(srcDevice))
        return cudaErrorInvalidDevice;
    const standin_gpu *to = standin_gpu_at(dstDevice), *from = standin_gpu_at(srcDevice);
    if (!standin_peer_allowed(from, to) || !standin_peer_allowed(to, from))
        standin_refuse("without peer access, the driver would silently stage this copy");
    char *target = standin_memory_on(to, dst, count);
    const char *source = standin_memory_on(from, src, count);
    if (standin_enqueue(stream)) {
        memcpy(target, source, count);
        if (standin_has_fault("p2p-corrupt"))
            memset(target, 0, count);
    }
    return standin_enter();
}

cudaError_t cudaDeviceReset(void) {
    standin_gpu *gpu = standin_current();
    for (int other = 0; standin_gpu_at(other); other++) {
        if (standin_peer_allowed(standin_gpu_at(other), gpu))
            standin_refuse("GPU %d still maps the memory of a context that is ending", other);
        standin_allow_peer(gpu, standin_gpu_at(other), false);
    }
    standin_free_all(gpu);
    gpu->has_context = false;
    return cudaSuccess;
}
