/* Traffic between the two members of a pair, one direction at a time. Each member's result is about
 * what it received. */
#include "exchange.h"
#include "rails.h"

#include <string.h>

/* NCCL starts a thread for each call. Over NVLink, a smaller message would end before the next is
 * queued, and the rate would be the host's. */
static const size_t AUTO_BYTES = (size_t)256 << 20;

static bool send_from(group_exchange *exchange, int sender, size_t count, uint64_t left) {
    culprit_job *job = exchange->job;
    bool receives = job->host->group.index != sender;
    exchange_shape shape = {COMM_SEND_RECEIVE, COMM_INT64, count, sender,
                            receives ? "receive" : "send"};
    rate_meter meter = {0};
    double seconds = 0;
    /* The first message makes the connection. */
    if (!exchange_run(exchange, &shape, 1, &seconds))
        return false;
    for (size_t calls = 0; left > 0; left -= calls) {
        calls = left < exchange->slots ? left : exchange->slots;
        if (!exchange_run(exchange, &shape, calls, &seconds))
            return false;
        if (receives)
            job_measure(job, &meter, (double)(calls * count * sizeof(int64_t)) / 1e9, seconds);
    }
    return true;
}

static void judge_unpinned(culprit_job *job) {
    const int32_t *nodes = job->host->group.nodes;
    network_rail rails[MAX_PORTS];
    if (nodes[0] == nodes[1])
        return;
    if (strcmp(case_text(job->spec, "per", ""), "port") == 0)
        job_blind_spot(job, "some nodes have no InfiniBand or RoCE port of the same name, so their "
                            "traffic was not pinned to one");
    if (strcmp(job->result.transport, "NET/Socket") == 0 && rails_find(rails) > 0)
        job_blind_spot(job,
                       "NCCL used TCP sockets, so the active InfiniBand or RoCE ports were not "
                       "tested: is libibverbs or /dev/infiniband missing?");
}

/* A pass must not clear a port that the traffic went around. */
static void judge_transport(culprit_job *job) {
    const char *transport = job->result.transport;
    if (!transport[0])
        job_blind_spot(job, "NCCL's log did not name the transport; is NCCL_DEBUG_FILE or "
                            "NCCL_DEBUG_SUBSYS set?");
    if (!job->port[0])
        judge_unpinned(job);
    if (!job->port[0] || !transport[0])
        return;
    job_stage(job, "transport");
    if (strcmp(transport, "NET/Socket") == 0)
        job_fail(job, STATUS_ERROR, CAUSE_NETWORK, BASIS_SHARED,
                 "NCCL fell back to TCP sockets instead of using the port %s", job->port);
    else if (strncmp(transport, "NET/", 4) != 0)
        job_blind_spot(job, "the traffic went by %s, so the port %s was not tested", transport,
                       job->port);
}

static bool together(culprit_job *job) {
    culprit_device *device = job->device;
    if (job->host->group.size != 2)
        return DEVICE_FAIL(device, CAUSE_BAD_ARGUMENTS, 0, "a link has two ends, not %d",
                           job->host->group.size);
    size_t bytes = 0;
    if (!exchange_choose_bytes(job, AUTO_BYTES, &bytes))
        return false;
    uint64_t calls = exchange_choose_iterations(job, 16, 3);
    size_t count = (bytes + sizeof(int64_t) - 1) / sizeof(int64_t);
    group_exchange exchange;
    bool ran = exchange_open(&exchange, job, count * sizeof(int64_t), calls) &&
               send_from(&exchange, 0, count, calls) && send_from(&exchange, 1, count, calls);
    device->ops->comm->transport(device, 1 - job->host->group.index, job->result.transport,
                                 sizeof job->result.transport);
    if (ran)
        judge_transport(job);
    return exchange_close(&exchange) && ran;
}

const culprit_check check_links = {.name = "links", .together = together};
