#include "infiniband.h"

#include "machine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *port_counter_name(port_counter counter) {
    static const char *const names[PORT_COUNTER_COUNT] = {
        "link_downed",     "link_error_recovery",         "symbol_error",
        "port_rcv_errors", "local_link_integrity_errors", "excessive_buffer_overrun_errors"};
    return names[counter];
}

/* The word of a line such as "4: ACTIVE". */
static void read_state(const char *folder, const char *name, char *state, size_t size) {
    char line[64];
    const char *space =
        machine_read_line(folder, name, line, sizeof line) ? strchr(line, ' ') : NULL;
    field_format(state, size, "%s", space ? space + 1 : "");
}

static void read_port(const char *folder, network_port *port, bool with_counters) {
    *port = (network_port){.rate = NAN};
    char *ports = path_folder(folder), *adapter = path_folder(ports);
    SET_FIELD(port->name, "%s:%s", path_name(adapter), path_name(folder));
    free(adapter);
    free(ports);

    read_state(folder, "state", port->state, sizeof port->state);
    read_state(folder, "phys_state", port->physical, sizeof port->physical);
    port->active = text_starts_with(port->state, "ACTIVE");
    char line[64];
    if (machine_read_line(folder, "link_layer", line, sizeof line)) {
        port->ethernet = strcmp(line, "Ethernet") == 0;
        port->foreign = !port->ethernet && strcmp(line, "InfiniBand") != 0;
    }
    if (machine_read_line(folder, "rate", line, sizeof line) && strtod(line, NULL) > 0)
        port->rate = strtod(line, NULL);

    char *counters = text_format("%s/counters", folder);
    for (port_counter counter = 0; counter < PORT_COUNTER_COUNT; counter++) {
        uint64_t count = 0;
        bool read =
            with_counters && machine_read_number(counters, port_counter_name(counter), &count);
        port->counters[counter] = read ? (double)count : NAN;
    }
    free(counters);
}

size_t infiniband_ports(network_port ports[MAX_PORTS], bool with_counters) {
    text_list folders = machine_find("/sys/class/infiniband/*/ports/*");
    size_t count = folders.count < MAX_PORTS ? folders.count : MAX_PORTS;
    for (size_t i = 0; i < count; i++)
        read_port(folders.items[i], &ports[i], with_counters);
    text_list_free(&folders);
    return count;
}
