/* Copies between this device and another that the same process can see. On the CPU, a second
 * buffer stands in for the one peer. Every copy is done when its call returns. */
#ifndef CULPRIT_BACKEND_PEER_H
#define CULPRIT_BACKEND_PEER_H

#include "culprit/backend.h"

typedef struct {
    int ordinal;
    char name[32]; /* its PCI address */
    bool direct;   /* each of the two can reach the other's memory */
    bool reserved; /* its compute mode admits one process at most, so it must be left alone */
} peer_info;

typedef struct {
    peer_info info;
    void *block; /* the peer's memory, or NULL */
    bool opened; /* this process has a context there */
    bool mapped; /* this device has been given access to the peer */
} peer_link;

typedef enum {
    PEER_DIRECT_OUT, /* from this device's memory to the peer's */
    PEER_DIRECT_IN,
    PEER_UPLOAD, /* from host memory to the peer's */
    PEER_DOWNLOAD,
} peer_route;

struct peer_ops {
    /* The other visible devices, starting with the one after this. Makes no context. */
    bool (*list)(culprit_device *device, peer_info *found, size_t capacity, size_t *count);
    /* Given `link->info`, takes `bytes` of the peer's memory. Close it even if this fails. */
    bool (*open)(culprit_device *device, peer_link *link, size_t bytes);
    /* For the direct routes, where `link->info.direct`. */
    bool (*enable_direct)(culprit_device *device, peer_link *link);
    bool (*copy)(culprit_device *device, const peer_link *link, peer_route route, void *to,
                 const void *from, size_t bytes);
    /* Gives back all that the process holds on the peer, its context included. */
    bool (*close)(culprit_device *device, peer_link *link);
};

#endif
