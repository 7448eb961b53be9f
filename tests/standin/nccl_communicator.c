/* The life of a stand-in communicator. */
#include "standin_nccl.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char last_warning[256];
static FILE *log_file;
static pthread_once_t log_opened = PTHREAD_ONCE_INIT;

/* Like NCCL, it reads the variables once. */
static void open_log(void) {
    const char *level = getenv("NCCL_DEBUG"), *path = getenv("NCCL_DEBUG_FILE");
    if (level && strcmp(level, "INFO") == 0)
        log_file = path ? fopen(path, "we") : stdout;
    if (log_file)
        setlinebuf(log_file);
}

void nccl_log(const char *level, const char *format, ...) {
    char text[sizeof last_warning];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (strcmp(level, "WARN") == 0)
        SET_FIELD(last_warning, "%s", text);
    pthread_once(&log_opened, open_log);
    if (log_file)
        fprintf(log_file, "host:1:1 [0] NCCL %s %s\n", level, text);
}

const char *ncclGetLastError(ncclComm_t comm) {
    (void)comm;
    return last_warning;
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclRemoteError ? "remote process exited or there was a network error"
                                     : "error (run with NCCL_DEBUG=WARN for details)";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    nccl_log("INFO", "Bootstrap: Using a stand-in");
    SET_FIELD(uniqueId->internal, "culprit-standin-%d-%.6f", (int)getpid(), clock_unix());
    return ncclSuccess;
}

bool nccl_crosses_hosts(ncclComm_t comm, int peer) {
    return strcmp(comm->members[peer].host, comm->members[comm->net.host.group.index].host) != 0;
}

static ncclResult_t introduce(ncclComm_t comm) {
    culprit_host *host = &comm->net.host;
    nccl_identity *members = comm->members;
    if (!mesh_connect(&comm->net, comm->id.internal))
        return ncclInternalError;
    for (int member = 0; member < host->group.size; member++)
        host->send(host, member, &members[host->group.index], sizeof *members);
    for (int member = 0; member < host->group.size; member++)
        if (!mesh_flush(&comm->net) ||
            !host->receive(host, member, &members[member], sizeof *members))
            return NCCL_WARN(ncclRemoteError, "Connection closed by remote peer");
    for (int a = 0; a < host->group.size; a++)
        for (int b = 0; b < a; b++)
            if (memcmp(&members[a], &members[b], sizeof *members) == 0)
                return NCCL_WARN(ncclInvalidUsage, "Duplicate GPU detected : rank %d and rank %d",
                                 a, b);
    return ncclSuccess;
}

/* NULL once it is aborted and nothing is left. */
static nccl_batch *next_batch(ncclComm_t comm) {
    pthread_mutex_lock(&comm->lock);
    while (!comm->queue && !comm->net.aborted)
        pthread_cond_wait(&comm->changed, &comm->lock);
    nccl_batch *batch = comm->queue;
    if (batch)
        comm->queue = batch->next;
    pthread_mutex_unlock(&comm->lock);
    return batch;
}

/* A kernel whose peer is gone stays on the stream. Only a network notices. */
static void wait_for_abort(ncclComm_t comm) {
    if (comm->net.dead_peer >= 0 && nccl_crosses_hosts(comm, comm->net.dead_peer))
        comm->status = NCCL_WARN(ncclRemoteError, "Connection closed by remote peer");
    while (!comm->net.aborted)
        clock_sleep(1e-2);
}

static void free_batch(nccl_batch *batch) {
    free(batch ? batch->calls : NULL);
    free(batch);
}

static void *serve(void *argument) {
    ncclComm_t comm = argument;
    comm->status = introduce(comm);
    for (nccl_batch *batch; (batch = next_batch(comm)); free_batch(batch)) {
        if (comm->net.aborted || !nccl_run_batch(comm, batch))
            wait_for_abort(comm);
        standin_end_async();
    }
    return NULL;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config) {
    nccl_log("INFO", "ncclCommInitRankConfig rank %d nranks %d - Init START", rank, nranks);
    if (!config || config->magic != 0xcafebeef)
        standin_refuse("a communicator needs NCCL_CONFIG_INITIALIZER");
    if (rank < 0 || rank >= nranks)
        return NCCL_WARN(ncclInvalidArgument, "Invalid rank requested : %d/%d", rank, nranks);
    if (standin_enter() != cudaSuccess)
        return NCCL_WARN(ncclUnhandledCudaError, "Cuda failure");
    if (standin_has_fault("shm"))
        return NCCL_WARN(ncclSystemError, "Error while creating shared memory segment");

    ncclComm_t made = *comm = allocate(1, sizeof *made);
    mesh_init(&made->net, nranks, rank);
    made->id = commId;
    made->blocking = config->blocking != 0 || getenv("NCCL_COMM_BLOCKING");
    made->status = ncclInProgress;
    made->members = allocate((size_t)nranks, sizeof *made->members);
    made->route_logged = allocate((size_t)nranks, sizeof *made->route_logged);
    const char *host = getenv(getenv("NCCL_HOSTID") ? "NCCL_HOSTID" : "CULPRIT_NODE");
    SET_FIELD(made->members[rank].host, "%s", host ? host : "");
    made->members[rank].gpu = standin_current()->card;
    if (pthread_mutex_init(&made->lock, NULL) || pthread_cond_init(&made->changed, NULL) ||
        pthread_create(&made->thread, NULL, serve, made))
        standin_refuse("no thread for a communicator");
    return nccl_started(made);
}

ncclResult_t nccl_started(ncclComm_t comm) {
    ncclResult_t status = ncclInProgress;
    while (comm->blocking && ncclCommGetAsyncError(comm, &status) == ncclSuccess &&
           status == ncclInProgress)
        clock_sleep(1e-5);
    return status;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    if (!comm)
        return NCCL_WARN(ncclInvalidArgument, "comm argument is NULL");
    if (comm->in_progress && comm->polls_left-- == 0) {
        standin_begin_async(comm->in_progress->stream);
        pthread_mutex_lock(&comm->lock);
        nccl_batch **end = &comm->queue;
        while (*end)
            end = &(*end)->next;
        *end = comm->in_progress;
        pthread_cond_signal(&comm->changed);
        pthread_mutex_unlock(&comm->lock);
        comm->in_progress = NULL;
    }
    *asyncError = comm->in_progress ? ncclInProgress : comm->status;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    pthread_mutex_lock(&comm->lock);
    comm->net.aborted = true;
    pthread_cond_signal(&comm->changed);
    pthread_mutex_unlock(&comm->lock);
    pthread_join(comm->thread, NULL);
    mesh_free(&comm->net);
    free_batch(comm->in_progress);
    free(comm->members);
    free(comm->route_logged);
    free(comm);
    return ncclSuccess;
}
