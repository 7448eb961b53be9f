/* A socket from each process of a stand-in communicator to every other, as a culprit_host, so that
 * the CPU back end's collectives can run over it. */
#ifndef STANDIN_MESH_H
#define STANDIN_MESH_H

#include "culprit/host.h"

#include <stdatomic.h>

typedef struct {
    int socket; /* -1 for this process */
    bool closed;
    text_buffer in, out;
    size_t taken, written;
} mesh_line;

typedef struct {
    culprit_host host; /* its `send` and `receive` fail on an abort, or with `dead_peer` set */
    mesh_line *lines;
    atomic_bool aborted;
    int dead_peer; /* -1 until one is found gone */
} mesh;

void mesh_init(mesh *net, int size, int index);
/* Waits for absent peers until it is aborted. */
bool mesh_connect(mesh *net, const char *name);
bool mesh_flush(mesh *net);
void mesh_free(mesh *net);

#endif
