#include "twin.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct {
    char keys[256];
    uint64_t seed;
    plant_site site; /* wrapping it changes how timed collectives are batched */
} twin_order;

/* The cases are small, so that a send never fills the socket and waits for the peer. */
static int line = -1;
static int own_index;
static culprit_host lone;

static void put(const void *bytes, size_t length) {
    if (send(line, bytes, length, MSG_NOSIGNAL) != (ssize_t)length)
        exit(EXIT_INCOMPLETE);
}

static void get(void *bytes, size_t length) {
    if (length > 0 && recv(line, bytes, length, MSG_WAITALL) != (ssize_t)length)
        exit(EXIT_INCOMPLETE);
}

static bool send_bytes(culprit_host *host, int member, const void *bytes, size_t length) {
    if (member == own_index)
        return lone.send(host, member, bytes, length);
    put(bytes, length);
    return true;
}

static bool receive_bytes(culprit_host *host, int member, void *bytes, size_t length) {
    if (member == own_index)
        return lone.receive(host, member, bytes, length);
    get(bytes, length);
    return true;
}

static plant_outcome run_as_member(bench_rig *rig, const twin_order *order, planted_fault fault) {
    static const int32_t members[] = {0, 1};
    lone = rig->host;
    rig->host.group = (culprit_group){2, own_index, members, members};
    rig->host.send = send_bytes;
    rig->host.receive = receive_bytes;
    rig->joint = true;
    culprit_case spec = rig_case("%s", order->keys);
    plant_outcome outcome = plant_run(rig, &spec, order->seed, fault);
    case_free(&spec);
    rig->joint = false;
    rig->host = lone;
    return outcome;
}

static _Noreturn void serve(void) {
    twin_order order;
    bench_rig rig;
    for (bool open = false;; open = true) {
        get(&order, sizeof order);
        if (!open && !rig_open(&rig))
            exit(EXIT_INCOMPLETE);
        culprit_result result =
            run_as_member(&rig, &order, (planted_fault){.site = order.site}).result;
        put(&result, sizeof result);
    }
}

void twin_start(void) {
    int ends[2];
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 ? fork() : -1;
    own_index = child == 0;
    /* NCCL accepts two ranks on one GPU only if it takes them for two hosts. */
    if (child < 0 || close(ends[!own_index]) != 0 ||
        setenv("NCCL_HOSTID", own_index ? "twin" : "first", 1) != 0 ||
        setenv("NCCL_SOCKET_IFNAME", "lo", 1) != 0 || setenv("NCCL_IB_DISABLE", "1", 1) != 0) {
        perror("starting a second rank");
        exit(EXIT_INCOMPLETE);
    }
    line = ends[own_index];
    if (child == 0)
        serve();
}

plant_outcome twin_run(bench_rig *rig, const char *keys, uint64_t seed, planted_fault fault) {
    twin_order order = {.seed = seed, .site = fault.site};
    SET_FIELD(order.keys, "%s", keys);
    put(&order, sizeof order);
    plant_outcome outcome = run_as_member(rig, &order, fault);
    culprit_result twins;
    get(&twins, sizeof twins);
    if (outcome.result.status == STATUS_PASS && twins.status != STATUS_PASS)
        outcome.result = twins;
    return outcome;
}
