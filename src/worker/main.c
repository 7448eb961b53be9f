#include "culprit/backend/device.h"
#include "worker.h"

#include <stdio.h>
#include <stdlib.h>

static bool serve(worker_state *worker, const wire_message *message) {
    worker->task = message->task;
    if (message->type == MESSAGE_START)
        worker_list_devices(worker);
    if (message->type == MESSAGE_PLACEMENT) {
        if (!wire_read_placement(message, &worker->placement))
            return false;
        worker->device.info = worker->placement.own.device;
    }
    if (message->type != MESSAGE_ORDER)
        return true;
    wire_order order;
    bool fit = wire_read_order(message, &order) && worker_run_order(worker, &order);
    wire_order_free(&order);
    return fit;
}

int main(void) {
    static worker_state worker;
    if (!worker_connect(&worker)) {
        fputs("culprit-worker: only `culprit run` starts this program\n", stderr);
        return EXIT_USAGE;
    }
    setlinebuf(stdout);
    for (wire_message *message; (message = worker_next_message(&worker)); free(message))
        if (!serve(&worker, message))
            _Exit(EXIT_INCOMPLETE); /* a library's exit handlers may hang on a failed device */
    culprit_device *device = &worker.device;
    return device->stages_done == 0 || device->ops->device->close(device) ? EXIT_PASS : EXIT_FAIL;
}
