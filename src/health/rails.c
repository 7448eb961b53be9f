#include "rails.h"

#include "machine.h"

#include <stdlib.h>
#include <string.h>

/* As NCCL reads NCCL_IB_HCA: "[^][=]NAME[:PORT],...", where a name is a prefix unless '=' leads. */
static bool is_chosen(const char *choice, const char *port) {
    bool excludes = *choice == '^';
    choice += excludes;
    bool exact = *choice == '=';
    choice += exact;
    size_t adapter = strcspn(port, ":");
    for (; *choice; choice += strspn(choice, ",")) {
        size_t length = strcspn(choice, ":,");
        bool named = length > 0 && (exact ? length == adapter : length <= adapter) &&
                     strncmp(choice, port, length) == 0;
        if (named && (choice[length] != ':' || strtol(choice + length + 1, NULL, 10) ==
                                                   strtol(port + adapter + 1, NULL, 10)))
            return !excludes;
        choice += strcspn(choice, ",");
    }
    return excludes;
}

/* The device's place in the tree of buses, or NULL. Takes the link over. */
static char *resolve(char *link) {
    char *path = machine_path(link), *place = realpath(path, NULL);
    free(path);
    free(link);
    return place;
}

/* Folders named like 0000:3b:00.0. Two devices that share one sit on the same switch. */
static int shared_bridges(const char *a, const char *b) {
    int shared = 0;
    for (size_t length; a && b && a[length = strcspn(a, "/")] && strncmp(a, b, length + 1) == 0;
         a += length + 1, b += length + 1)
        shared += length >= 12 && a[length - 2] == '.' && a[length - 5] == ':';
    return shared;
}

typedef struct {
    const char *pci;
    char *place;
    int ports;
    bool has_adapter;
} placed_gpu;

/* Of equally near GPUs, the one with the fewest ports so far. NULL if none is on its switch. */
static placed_gpu *nearest_gpu(const network_port *port, placed_gpu *gpus, size_t count) {
    char *place = resolve(text_format("/sys/class/infiniband/%.*s/device",
                                      (int)strcspn(port->name, ":"), port->name));
    placed_gpu *nearest = NULL;
    int most = 0;
    for (size_t i = 0; i < count; i++) {
        int shared = shared_bridges(place, gpus[i].place);
        gpus[i].has_adapter |= shared > 0;
        if (shared > most || (nearest && shared == most && gpus[i].ports < nearest->ports)) {
            nearest = &gpus[i];
            most = shared;
        }
    }
    free(place);
    return nearest;
}

/* Unless that would leave none. */
static size_t keep_only(network_rail *rails, size_t count, bool (*wanted)(const network_rail *)) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (wanted(&rails[i]))
            rails[kept++] = rails[i];
    return kept ? kept : count;
}

static bool is_beside_a_gpu(const network_rail *rail) {
    return rail->gpu[0];
}

static bool is_infiniband(const network_rail *rail) {
    return !rail->port.ethernet;
}

size_t rails_find(network_rail rails[MAX_PORTS]) {
    pci_gpu on_bus[MACHINE_MAX_GPUS];
    placed_gpu gpus[MACHINE_MAX_GPUS];
    size_t gpu_count = machine_pci_gpus(on_bus, false);
    for (size_t i = 0; i < gpu_count; i++)
        gpus[i] =
            (placed_gpu){.pci = on_bus[i].pci,
                         .place = resolve(text_format("/sys/bus/pci/devices/%s", on_bus[i].pci))};

    const char *choice = getenv("NCCL_IB_HCA");
    choice = choice && choice[0] ? choice : "^";
    network_port ports[MAX_PORTS];
    size_t port_count = infiniband_ports(ports, false), count = 0;
    for (size_t i = 0; i < port_count; i++) {
        placed_gpu *gpu = nearest_gpu(&ports[i], gpus, gpu_count);
        if (!ports[i].active || ports[i].foreign || !is_chosen(choice, ports[i].name))
            continue;
        rails[count].port = ports[i];
        SET_FIELD(rails[count].gpu, "%s", gpu ? gpu->pci : "");
        count++;
        if (gpu)
            gpu->ports++;
    }

    bool each_has_adapter = true;
    for (size_t i = 0; i < gpu_count; i++) {
        each_has_adapter &= gpus[i].has_adapter;
        free(gpus[i].place);
    }
    /* A list of names is the user's word. One that only excludes leaves the rest open. */
    if (choice[0] != '^')
        return count;
    if (each_has_adapter)
        count = keep_only(rails, count, is_beside_a_gpu);
    return keep_only(rails, count, is_infiniband);
}
