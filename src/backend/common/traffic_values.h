/* The elements of a traffic_pattern. */
#ifndef BACKEND_TRAFFIC_VALUES_H
#define BACKEND_TRAFFIC_VALUES_H

#include "both_backends.h"
#include "culprit/backend/traffic.h"

#include <Random123/philox.h>
#include <string.h>

BOTH_BACKENDS uint64_t traffic_random(uint64_t seed, uint32_t member, uint64_t position) {
    philox4x32_ctr_t counter = {{(uint32_t)position, (uint32_t)(position >> 32), member, 0}};
    philox4x32_key_t key = {{(uint32_t)seed, (uint32_t)(seed >> 32)}};
    philox4x32_ctr_t bits = philox4x32_R(7, counter, key);
    return (uint64_t)bits.v[0] << 32 | bits.v[1];
}

/* A sum of up to `group_size` differences of such numbers stays within FP32's 24 bits. */
BOTH_BACKENDS uint32_t traffic_float_mask(uint32_t group_size) {
    uint32_t mask = 0xffffff;
    for (uint32_t reach = 2; reach < group_size; reach *= 2)
        mask >>= 1;
    return mask;
}

BOTH_BACKENDS uint64_t traffic_bits(const traffic_pattern *pattern, uint64_t i) {
    uint64_t segment = pattern->segment ? i / pattern->segment : 0;
    uint64_t position = pattern->offset + i - segment * pattern->segment;
    uint32_t first = pattern->first + (uint32_t)segment;
    uint64_t high = traffic_random(pattern->seed, first, position);
    uint64_t low = traffic_random(pattern->seed, first + pattern->members, position);
    if (pattern->type != COMM_FLOAT32)
        return pattern->type == COMM_INT64 ? high - low : (uint32_t)(high - low);

    uint32_t mask = traffic_float_mask(pattern->group_size), bits = 0;
    float whole = (float)((int32_t)(high & mask) - (int32_t)(low & mask));
    memcpy(&bits, &whole, sizeof bits);
    /* All members scale a position by the same power of two, so that the exponents vary too. */
    uint32_t scale = (uint32_t)((position + pattern->seed) * 37 % 128) - 64;
    return bits ? (uint32_t)(bits + (scale << 23)) : 0;
}

BOTH_BACKENDS uint64_t traffic_load(const traffic_pattern *pattern, const void *data, uint64_t i) {
    return pattern->type == COMM_INT64 ? ((const uint64_t *)data)[i] : ((const uint32_t *)data)[i];
}

BOTH_BACKENDS void traffic_store(const traffic_pattern *pattern, void *data, uint64_t i) {
    if (pattern->type == COMM_INT64)
        ((uint64_t *)data)[i] = traffic_bits(pattern, i);
    else
        ((uint32_t *)data)[i] = (uint32_t)traffic_bits(pattern, i);
}

#endif
