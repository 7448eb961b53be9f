/* A stand-in communicator. Its own thread connects it, and then runs what is put on the stream. */
#ifndef STANDIN_NCCL_H
#define STANDIN_NCCL_H

#include "culprit/backend/comm.h"
#include "mesh.h"
#include "standin.h"

#include <nccl.h>
#include <pthread.h>

/* The calls of one group. Their buffers are the memory behind the device pointers. */
typedef struct nccl_batch {
    struct nccl_batch *next;
    cudaStream_t stream;
    comm_call *calls;
    size_t count;
} nccl_batch;

typedef struct {
    char host[64];
    int gpu;
} nccl_identity;

struct ncclComm {
    mesh net;
    ncclUniqueId id;
    nccl_identity *members;
    bool *route_logged;
    _Atomic ncclResult_t status;
    nccl_batch *in_progress; /* not on the stream yet */
    int polls_left;
    bool blocking;

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    nccl_batch *queue;
};

void nccl_log(const char *level, const char *format, ...) PRINTF_LIKE(2);
#define NCCL_WARN(status, ...) (nccl_log("WARN", __VA_ARGS__), status)

/* What a call that has started work returns: ncclInProgress, unless the communicator blocks. */
ncclResult_t nccl_started(ncclComm_t comm);

/* Runs in the communicator's thread. */
bool nccl_run_batch(ncclComm_t comm, const nccl_batch *batch);
bool nccl_crosses_hosts(ncclComm_t comm, int peer);

#endif
