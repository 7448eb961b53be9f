/* The ports that carry traffic between GPUs, as against those for storage and management. */
#ifndef HEALTH_RAILS_H
#define HEALTH_RAILS_H

#include "infiniband.h"

typedef struct {
    network_port port;
    char gpu[20]; /* the address of a GPU on the port's PCIe switch, or empty */
} network_rail;

/* Active ones, in the natural order of their names. */
size_t rails_find(network_rail rails[MAX_PORTS]);

#endif
