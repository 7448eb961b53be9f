/* Messages between ranks, over nonblocking point-to-point MPI: no call here waits for a peer.
 * A message to a rank that has gone is lost, and a deadline notices. */
#ifndef CLUSTER_MAIL_H
#define CLUSTER_MAIL_H

#include "wire.h"

enum {
    COORDINATOR_RANK = 0
};

MUST_CHECK bool mail_open(culprit_error *error);
int mail_rank(void);
int mail_size(void);

void mail_send(int to, message_type type, uint32_t task, const void *body, size_t length);
/* The next message, in order for each sender, which the caller frees; or NULL. */
wire_message *mail_receive(void);

/* With a rank missing MPI cannot be finalized, so the coordinator aborts the job with `code`. */
void mail_close(bool everyone_present, int code);

#endif
