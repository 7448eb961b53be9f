/* Messages, and the queues of bytes that carry them through pipes. */
#include "wire.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    READ_SIZE = 256 << 10
};

wire_message *message_new(message_type type, int32_t peer, uint32_t task, const void *body,
                          size_t length) {
    wire_message *message = reallocate(NULL, 1, sizeof *message + length);
    *message = (wire_message){type, peer, task, (uint32_t)length};
    if (body)
        memcpy(message->body, body, length);
    return message;
}

size_t message_size(const wire_message *message) {
    return sizeof *message + message->length;
}

size_t queue_length(const byte_queue *queue) {
    return queue->end - queue->begin;
}

static unsigned char *make_room(byte_queue *queue, size_t length) {
    size_t held = queue_length(queue);
    if (queue->bytes && queue->begin >= held) {
        memmove(queue->bytes, queue->bytes + queue->begin, held);
        queue->begin = 0;
        queue->end = held;
    }
    if (!queue->bytes || queue->end + length > queue->capacity) {
        queue->capacity = 2 * (queue->end + length);
        queue->bytes = reallocate(queue->bytes, queue->capacity, 1);
    }
    return queue->bytes + queue->end;
}

void queue_push(byte_queue *queue, const void *bytes, size_t length) {
    if (length == 0)
        return;
    memcpy(make_room(queue, length), bytes, length);
    queue->end += length;
}

size_t queue_pop(byte_queue *queue, void *bytes, size_t length) {
    if (length > queue_length(queue))
        length = queue_length(queue);
    if (length > 0)
        memcpy(bytes, queue->bytes + queue->begin, length);
    queue->begin += length;
    return length;
}

long queue_fill(byte_queue *queue, int descriptor) {
    ssize_t got = read(descriptor, make_room(queue, READ_SIZE), READ_SIZE);
    if (got > 0)
        queue->end += (size_t)got;
    return got;
}

void queue_free(byte_queue *queue) {
    free(queue->bytes);
    *queue = (byte_queue){0};
}

wire_message *queue_pop_message(byte_queue *queue, bool *garbled) {
    wire_message header;
    if (queue_length(queue) < sizeof header)
        return NULL;
    memcpy(&header, queue->bytes + queue->begin, sizeof header);
    if (header.type >= MESSAGE_TYPE_COUNT || header.length > WIRE_MAX_BODY) {
        *garbled = true;
        return NULL;
    }
    if (queue_length(queue) < message_size(&header))
        return NULL;
    wire_message *message = reallocate(NULL, 1, message_size(&header));
    queue_pop(queue, message, message_size(&header));
    return message;
}
