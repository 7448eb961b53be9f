/* The `collective` check's all-reduce beside a bare NCCL loop, timed as nccl-tests times it: a
 * blocking communicator, one pair of buffers, and calls back to back.
 *
 * usage: mpirun -n GPUS allreduce-cuda [MIB...]      example: mpirun -n 8 allreduce-cuda 16 256 */
#include "cuda_backend.h"
#include "culprit/backend/comm.h"
#include "rig.h"

#include <mpi.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    WARM_UP_CALLS = 5,
    CALLS = 40,
    ROUNDS = 3,
    MAILBOX_BYTES = 16 << 20,
};

/* MPI's own errors end the job. */
static bool send_bytes(culprit_host *host, int member, const void *bytes, size_t length) {
    (void)host;
    return MPI_Bsend(bytes, (int)length, MPI_BYTE, member, 0, MPI_COMM_WORLD) == MPI_SUCCESS;
}

static bool receive_bytes(culprit_host *host, int member, void *bytes, size_t length) {
    (void)host;
    return MPI_Recv(bytes, (int)length, MPI_BYTE, member, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) ==
           MPI_SUCCESS;
}

static void require_nccl(ncclResult_t status) {
    if (status == ncclSuccess)
        return;
    fprintf(stderr, "NCCL: %s: %s\n", ncclGetErrorString(status), ncclGetLastError(NULL));
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAIL);
}

static double bare_seconds(bench_rig *rig, ncclComm_t comm, size_t bytes) {
    culprit_device *device = &rig->device;
    const struct device_ops *ops = rig->ops.device;
    void *send = NULL, *receive = NULL;
    rig_require(rig, ops->allocate(device, bytes, &send) &&
                         ops->allocate(device, bytes, &receive) &&
                         ops->fill(device, send, 0, bytes));
    double began = 0;
    for (int call = -WARM_UP_CALLS; call < CALLS; call++) {
        if (call == 0) {
            rig_require(rig, CUDA_OK(device, cudaStreamSynchronize(cuda_of(device)->stream)));
            MPI_Barrier(MPI_COMM_WORLD);
            began = clock_seconds();
        }
        require_nccl(ncclAllReduce(send, receive, bytes / sizeof(float), ncclFloat32, ncclSum, comm,
                                   cuda_of(device)->stream));
    }
    rig_require(rig, CUDA_OK(device, cudaStreamSynchronize(cuda_of(device)->stream)));
    double seconds = (clock_seconds() - began) / CALLS;
    rig_require(rig, ops->release(device, send) && ops->release(device, receive));
    return seconds;
}

/* The two take turns, so that both meet the same machine. Rates are means over rounds and ranks. */
static void compare(bench_rig *rig, ncclComm_t comm, long mebibytes) {
    int ranks = rig->host.group.size;
    size_t bytes = (size_t)mebibytes << 20;
    double gigabytes = 2.0 * (ranks - 1) / ranks * (double)bytes / 1e9;
    culprit_case spec =
        rig_case("check: collective, bytes: %ldMiB, iterations: %d", mebibytes, CALLS);
    struct {
        double bare, verified, whole_case;
    } rates = {0};
    for (int round = 0; round < ROUNDS; round++) {
        rates.bare += gigabytes / bare_seconds(rig, comm, bytes) / (ROUNDS * ranks);
        culprit_result result = rig_run(rig, &spec, (uint64_t)round);
        if (result.status != STATUS_PASS) {
            fprintf(stderr, "%s\n", result.message);
            MPI_Abort(MPI_COMM_WORLD, EXIT_FAIL);
        }
        rates.verified += result.rate / (ROUNDS * ranks);
        rates.whole_case += gigabytes * CALLS / result.seconds / (ROUNDS * ranks);
    }
    MPI_Allreduce(MPI_IN_PLACE, &rates, 3, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rig->host.group.index == 0)
        printf("| %ld | %.2f | %.2f | %.3f | %.2f |\n", mebibytes, rates.bare, rates.verified,
               rates.verified / rates.bare, rates.whole_case);
    case_free(&spec);
}

static int local_rank(void) {
    MPI_Comm node;
    int rank = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &rank);
    MPI_Comm_free(&node);
    return rank;
}

int main(int argc, char **argv) {
    static char mailbox[MAILBOX_BYTES];
    int rank = 0, ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Buffer_attach(mailbox, sizeof mailbox);
    bench_rig rig;
    if (ranks < 2)
        fputs("an all-reduce needs two ranks or more: mpirun -n 8 allreduce-cuda 16 256\n", stderr);
    if (ranks < 2 || !rig_open_nth(&rig, (size_t)local_rank()))
        return MPI_Abort(MPI_COMM_WORLD, EXIT_USAGE);
    int32_t *members = allocate((size_t)ranks, sizeof *members);
    for (int member = 0; member < ranks; member++)
        members[member] = member;
    rig.host.group = (culprit_group){ranks, rank, members, members};
    rig.host.send = send_bytes;
    rig.host.receive = receive_bytes;
    rig_require(&rig, rig.ops.comm->connect(&rig.device));

    ncclUniqueId id;
    ncclComm_t comm = NULL;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    if (rank == 0) {
        require_nccl(ncclGetUniqueId(&id));
        printf("%d x %s, bus bandwidth in GB/s\n\n| MiB | bare | verified | ratio | over the whole "
               "case |\n|---|---|---|---|---|\n",
               ranks, rig.device.info.model);
    }
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    require_nccl(ncclCommInitRankConfig(&comm, ranks, id, rank, &config));
    for (int i = 1; i < argc; i++)
        compare(&rig, comm, strtol(argv[i], NULL, 10));
    for (long mebibytes = 16; argc == 1 && mebibytes <= 1024; mebibytes *= 4)
        compare(&rig, comm, mebibytes);
    require_nccl(ncclCommAbort(comm));
    rig_close(&rig);
    free(members);
    return MPI_Finalize();
}
