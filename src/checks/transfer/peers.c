/* Copies between GPUs. What goes wrong at a peer's end is for the peer's own rank to find: here it
 * is a blind spot. A direct copy is called corrupt only between staged ones that are right. */
#include "culprit/backend/peer.h"
#include "transfer_test.h"

#include <string.h>

enum {
    MOST_PEERS = 64
};

typedef enum {
    COPY_RIGHT,
    COPY_WRONG,  /* the result has failed */
    PEER_UNFIT,  /* a call on the peer failed, or its own copies are wrong */
    CALL_FAILED, /* on this device, or between the two */
} copy_outcome;

typedef struct {
    transfer_test *test;
    peer_link link;
    const copy_span *span;
    double best_seconds; /* of a direct copy of the largest span */
} peer_visit;

/* A hang in here may be the peer's doing. */
static bool peer_copy(peer_visit *visit, peer_route route, void *to, const void *from,
                      size_t offset, size_t bytes) {
    culprit_job *job = visit->test->job;
    job->host->collective_begin(job->host);
    bool done = job->device->ops->peer->copy(job->device, &visit->link, route, (char *)to + offset,
                                             (const char *)from + offset, bytes);
    job->host->collective_end(job->host);
    job->host->progress(job->host);
    return done;
}

static bool lay_on_peer(peer_visit *visit, bool inverse) {
    const transfer_test *test = visit->test;
    return peer_copy(visit, PEER_UPLOAD, visit->link.block, inverse ? test->inverse : test->pattern,
                     0, visit->span->window);
}

static bool fetch_from_peer(peer_visit *visit) {
    memset(visit->test->landing, 0, visit->span->window);
    return peer_copy(visit, PEER_DOWNLOAD, visit->test->landing, visit->link.block, 0,
                     visit->span->window);
}

static bool landed(peer_visit *visit) {
    return transfer_compare(visit->test, visit->span).count == 0;
}

/* Through host memory, where it is compared on the way, so that each leg answers for itself. */
static copy_outcome staged_out(peer_visit *visit) {
    transfer_test *test = visit->test;
    culprit_device *device = test->job->device;
    size_t offset = visit->span->offset, bytes = visit->span->bytes;
    memcpy(test->landing, test->inverse, visit->span->window);
    if (!transfer_lay(test, visit->span, false) ||
        !device->ops->device->download(device, test->landing + offset, test->local + offset, bytes))
        return CALL_FAILED;
    if (!transfer_accept(test, visit->span, "device-to-host", transfer_compare(test, visit->span)))
        return COPY_WRONG;
    bool right = lay_on_peer(visit, true) &&
                 peer_copy(visit, PEER_UPLOAD, visit->link.block, test->landing, offset, bytes) &&
                 fetch_from_peer(visit) && landed(visit);
    return right ? COPY_RIGHT : PEER_UNFIT;
}

static copy_outcome staged_in(peer_visit *visit) {
    transfer_test *test = visit->test;
    culprit_device *device = test->job->device;
    size_t offset = visit->span->offset, bytes = visit->span->bytes;
    memcpy(test->landing, test->inverse, visit->span->window);
    if (!lay_on_peer(visit, false) ||
        !peer_copy(visit, PEER_DOWNLOAD, test->landing, visit->link.block, offset, bytes) ||
        !landed(visit))
        return PEER_UNFIT;
    size_t reported = test->reported;
    if (!transfer_lay(test, visit->span, true) ||
        !device->ops->device->upload(device, test->local + offset, test->landing + offset, bytes) ||
        !transfer_accept_upload(test, visit->span))
        return CALL_FAILED;
    return test->reported == reported ? COPY_RIGHT : COPY_WRONG;
}

static copy_outcome staged(peer_visit *visit) {
    job_stage(visit->test->job, "peer-staged");
    copy_outcome outcome = staged_out(visit);
    return outcome == COPY_RIGHT ? staged_in(visit) : outcome;
}

static void report_corruption(const peer_visit *visit, bool outward, const job_mismatch *mismatch) {
    culprit_job *job = visit->test->job;
    char text[320];
    SET_FIELD(text,
              "a direct %zu-byte copy %s %s left %llu wrong, while the same copy staged "
              "through the host was right before and after: the peer-to-peer path corrupts data, "
              "as it can under an IOMMU or PCIe ACS",
              visit->span->bytes, outward ? "to" : "from", visit->link.info.name,
              (unsigned long long)mismatch->count);
    job_stage(job, "peer-direct");
    job_fail(job, STATUS_WRONG, CAUSE_P2P_CORRUPT, BASIS_OWN, "%s", text);
    job_wrong(job, BASIS_OWN, mismatch, "%s", text);
    job_fault(job, SCOPE_NODE, REMEDY_RECONFIGURE, "peer-to-peer", (double)mismatch->count, "%s",
              text);
}

/* Either GPU may be the cause, so the evidence is against the node. */
static void report_error(const peer_visit *visit, bool outward) {
    culprit_job *job = visit->test->job;
    device_failure *failure = &job->device->failure;
    failure->basis = BASIS_SHARED;
    job_fail(job, STATUS_ERROR, failure->cause, BASIS_SHARED, "%s", failure->text);
    job->result.error_code = failure->code;
    job_fault(job, SCOPE_NODE, REMEDY_RETEST, "peer-to-peer", 1,
              "a direct copy of rank %d %s %s failed where a staged one worked, so either GPU or "
              "the path between them may be at fault: %s",
              job->rank, outward ? "to" : "from", visit->link.info.name, failure->text);
}

/* Reads the target again, and the source, and then repeats the copy staged. */
static copy_outcome trace_mismatch(peer_visit *visit, bool outward, const job_mismatch *mismatch) {
    transfer_test *test = visit->test;
    const copy_span *span = visit->span;
    copy_span source = {0, span->window, span->window};
    if (!fetch_from_peer(visit) ||
        (outward ? landed(visit) : transfer_compare(test, &source).count))
        return PEER_UNFIT;
    if (!transfer_fetch(test, span))
        return CALL_FAILED;
    if (outward &&
        !transfer_accept(test, &source, "device-to-host", transfer_compare(test, &source)))
        return COPY_WRONG;
    if (!outward && landed(visit)) {
        transfer_accept(test, span, "device-to-host", *mismatch);
        return COPY_WRONG;
    }
    copy_outcome control = staged(visit);
    if (control != COPY_RIGHT)
        return control;
    report_corruption(visit, outward, mismatch);
    return COPY_WRONG;
}

static copy_outcome direct(peer_visit *visit, bool outward) {
    transfer_test *test = visit->test;
    const copy_span *span = visit->span;
    void *near = test->local, *far = visit->link.block;
    job_stage(test->job, "peer-direct");
    copy_span untouched = {0, 0, span->window};
    if (!lay_on_peer(visit, outward) ||
        (outward && (!fetch_from_peer(visit) || transfer_compare(test, &untouched).count > 0)))
        return PEER_UNFIT;
    if (!transfer_lay(test, span, !outward))
        return CALL_FAILED;
    double began = clock_seconds();
    if (!peer_copy(visit, outward ? PEER_DIRECT_OUT : PEER_DIRECT_IN, outward ? far : near,
                   outward ? near : far, span->offset, span->bytes)) {
        report_error(visit, outward);
        return CALL_FAILED;
    }
    double seconds = clock_seconds() - began;
    if (span->window == test->capacity &&
        (visit->best_seconds == 0 || seconds < visit->best_seconds))
        visit->best_seconds = seconds;
    if (outward ? !fetch_from_peer(visit) : !transfer_fetch(test, span))
        return outward ? PEER_UNFIT : CALL_FAILED;
    job_mismatch mismatch = transfer_compare(test, span);
    return mismatch.count == 0 ? COPY_RIGHT : trace_mismatch(visit, outward, &mismatch);
}

static copy_outcome copy_all(peer_visit *visit) {
    transfer_test *test = visit->test;
    copy_outcome outcome = COPY_RIGHT;
    for (uint64_t iteration = 0; outcome == COPY_RIGHT && iteration < test->iterations;
         iteration++) {
        transfer_begin(test, iteration);
        for (size_t i = 0; outcome == COPY_RIGHT && i < test->span_count; i++) {
            visit->span = &test->spans[i];
            outcome = staged(visit);
            for (int way = 0; visit->link.info.direct && outcome == COPY_RIGHT && way < 2; way++)
                outcome = direct(visit, way == 0);
        }
    }
    return outcome;
}

/* Takes a failure that was the peer's off this device's record. False if the device went down with
 * it, which leaves this rank blocked, and not at fault. */
static bool excuse(culprit_job *job, const char *peer, const char *what) {
    culprit_device *device = job->device;
    device_failure failure = device->failure;
    job_blind_spot(job, "transfer: %s %s: %s", what, peer,
                   failure.cause ? failure.text : "its own copies to and from the host are wrong");
    device->failure = (device_failure){0};
    if (device->ops->device->wait(device))
        return true;
    job_fail(job, STATUS_BLOCKED, CAUSE_NONE, BASIS_SHARED, "stopped by a failure on %s: %s", peer,
             failure.text);
    return false;
}

static copy_outcome open_and_copy(peer_visit *visit) {
    culprit_job *job = visit->test->job;
    const struct peer_ops *ops = job->device->ops->peer;
    peer_info *info = &visit->link.info;
    job_stage(job, "peer-open");
    job->host->collective_begin(job->host);
    bool opened = ops->open(job->device, &visit->link, visit->test->capacity);
    bool refused = opened && info->direct && !ops->enable_direct(job->device, &visit->link);
    job->host->collective_end(job->host);
    job->host->progress(job->host);
    if (!opened)
        return PEER_UNFIT;
    if (refused && !excuse(job, info->name, "direct copies were not tested with"))
        return CALL_FAILED;
    if (!info->direct)
        job_blind_spot(job, "transfer: the driver offers no direct path between some GPUs, so "
                            "only staged copies were tested between those");
    info->direct &= !refused;
    return copy_all(visit);
}

/* One peer at a time, and its context ends with the visit: the next case may want its memory. */
static bool visit_peer(transfer_test *test, const peer_info *info) {
    culprit_job *job = test->job;
    if (info->reserved) {
        job_blind_spot(job, "transfer: GPU-to-GPU copies were not tested with GPUs in an exclusive "
                            "or prohibited compute mode");
        return true;
    }
    peer_visit visit = {test, .link = {*info}};
    copy_outcome outcome = open_and_copy(&visit);
    if (outcome == COPY_RIGHT && visit.best_seconds > 0)
        job_note(job, "transfer: direct copies with %s reached %.1f GB/s", info->name,
                 1e-9 * (double)visit.span->bytes / visit.best_seconds);
    bool alive = outcome == PEER_UNFIT ? excuse(job, info->name, "copies were not tested with")
                                       : outcome != CALL_FAILED;
    if (alive)
        job_stage(job, "peer-close");
    job->host->collective_begin(job->host);
    bool closed = job->device->ops->peer->close(job->device, &visit.link);
    job->host->collective_end(job->host);
    return alive && (closed || excuse(job, info->name, "a context could not be ended on"));
}

bool transfer_with_peers(transfer_test *test) {
    culprit_job *job = test->job;
    const char *which = case_text(job->spec, "peers", "all");
    peer_info peers[MOST_PEERS];
    size_t count = 0;
    if (strcmp(which, "none") == 0) {
        job_blind_spot(job, "transfer: GPU-to-GPU copies were left out by `peers: none`");
        return true;
    }
    job_stage(job, "peer-list");
    if (!job->device->ops->peer->list(job->device, peers, MOST_PEERS, &count)) {
        if (!excuse(job, "another GPU", "copies were not tested past"))
            return false;
    } else if (count == 0) {
        job_blind_spot(job, "transfer: no other GPU is visible to a rank, so GPU-to-GPU copies "
                            "were not tested");
    }
    if (strcmp(which, "next") == 0 && count > 1) {
        job_blind_spot(job, "transfer: each GPU copied only to and from the next one");
        count = 1;
    }
    for (size_t i = 0; i < count; i++)
        if (!visit_peer(test, &peers[i]))
            return false;
    return true;
}
