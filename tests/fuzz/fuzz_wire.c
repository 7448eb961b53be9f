/* A worker's bytes as its supervisor reads them, and the coordinator's as a worker does. */
#include "wire.h"

#include <stdlib.h>
#include <string.h>

static void read_every_way(const wire_message *message) {
    static wire_devices devices;
    wire_outcome outcome;
    culprit_event event;
    if (wire_read_devices(message, &devices) && devices.count > WIRE_MAX_DEVICES)
        abort();
    if (wire_read_outcome(message, &outcome) &&
        (!status_name(outcome.result.status) || strchr(outcome.result.message, '\033')))
        abort();
    if (wire_read_event(message, &event) &&
        (!cause_name(event.cause) || strchr(event.text, '\033')))
        abort();
    wire_placement placement;
    if (wire_read_placement(message, &placement) &&
        !placement.nodes.items[placement.node_of[placement.own.rank]])
        abort();
    wire_placement_free(&placement);
    wire_order order;
    if (wire_read_order(message, &order) && !memchr(order.own.port, 0, sizeof order.own.port))
        abort();
    wire_order_free(&order);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    byte_queue queue = {0};
    queue_push(&queue, data, size);
    bool garbled = false;
    for (wire_message *message; (message = queue_pop_message(&queue, &garbled)); free(message))
        read_every_way(message);
    queue_free(&queue);

    /* Bodies of a fixed size are refused by their length alone, so pad to each. */
    size_t lengths[] = {size, sizeof(wire_devices), sizeof(wire_outcome), sizeof(culprit_event)};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        wire_message *message = message_new(MESSAGE_RESULT, 0, 0, NULL, lengths[i]);
        memset(message->body, 0, lengths[i]);
        memcpy(message->body, data, size < lengths[i] ? size : lengths[i]);
        read_every_way(message);
        free(message);
    }
    return 0;
}
