/* The model's memory, and all that happens to it outside a pass. */
#include "culprit/backend/comm.h"
#include "replica_model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 256, /* bytes: a GEMM's algorithm may count on it */
    HEAD_SIZE = 64,
};

model_size model_size_of(const culprit_job *job) {
    const culprit_case *spec = job->spec;
    bool cpu = strcmp(job->device->ops->name, "cpu") == 0;
    const char *dtype = case_text(spec, "dtype", job->device->info.capability >= 80 ? "bf16" : "");
    model_size size = {
        .dtype = strcmp(dtype, "bf16") == 0 ? DTYPE_BF16 : DTYPE_FP32,
        .layers = (int64_t)case_number(spec, "layers", cpu ? 2 : 4),
        .heads = (int64_t)case_number(spec, "heads", 0),
        .sequence = (int64_t)case_number(spec, "sequence", cpu ? 32 : 512),
        .batch = (int64_t)case_number(spec, "batch", cpu ? 4 : 8),
        .vocab = (int64_t)case_number(spec, "vocab", cpu ? 256 : 8192),
    };
    int64_t width = size.heads ? size.heads * HEAD_SIZE : cpu ? 128 : 1024;
    size.width = (int64_t)case_number(spec, "width", (double)width);
    if (size.heads == 0) {
        size.heads = size.width > HEAD_SIZE ? size.width / HEAD_SIZE : 1;
        while (size.heads > 1 && size.width % (8 * size.heads) != 0)
            size.heads--;
    }
    size.max_token = (int64_t)case_number(spec, "max_token", (double)size.vocab - 1);
    size.positions = (int64_t)case_number(spec, "positions", (double)size.sequence);
    size.max_position = (int64_t)case_number(spec, "max_position", (double)size.sequence - 1);
    return size;
}

static void add_tensor(replica_model *model, int64_t layer, const char *name, int64_t rows,
                       int64_t columns) {
    model->tensors = grow(model->tensors, model->tensor_count, sizeof *model->tensors);
    model_tensor *tensor = &model->tensors[model->tensor_count++];
    size_t padded = ((size_t)(rows * columns) + MODEL_ROW - 1) / MODEL_ROW * MODEL_ROW;
    *tensor = (model_tensor){"", rows, columns, model->parameters, padded};
    model->parameters += padded;
    if (layer < 0)
        SET_FIELD(tensor->name, "%s", name);
    else
        SET_FIELD(tensor->name, "layer %d %s", (int)layer, name);
}

static void list_tensors(replica_model *model) {
    int64_t width = model->size.width;
    add_tensor(model, -1, "token embedding", model->size.vocab, width);
    add_tensor(model, -1, "position embedding", model->size.positions, width);
    add_tensor(model, -1, "output head", model->size.vocab, width);
    for (int64_t layer = 0; layer < model->size.layers; layer++) {
        add_tensor(model, layer, "qkv", 3 * width, width);
        add_tensor(model, layer, "projection", width, width);
        add_tensor(model, layer, "mlp expand", 4 * width, width);
        add_tensor(model, layer, "mlp contract", width, 4 * width);
    }
}

static void *carve(replica_model *model, size_t bytes) {
    void *part = model->block ? model->block + model->bytes : NULL;
    model->bytes += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return part;
}

/* Without a block, this only adds up the bytes. */
static void lay_out(replica_model *model) {
    const model_size *size = &model->size;
    size_t column = (size_t)model->tokens * dtype_size(model->size.dtype);
    size_t stream = column * (size_t)size->width;
    size_t attention = column * (size_t)(size->heads * size->sequence);
    size_t flat = model->parameters * sizeof(float);
    model->bytes = 0;
    model->state = carve(model, 3 * flat);
    model->next_state = carve(model, 3 * flat);
    model->contribution = carve(model, flat);
    model->recomputed = carve(model, flat);
    model->reduced = carve(model, flat);
    model->indices = carve(model, 3 * (size_t)model->tokens * sizeof(int32_t));

    model->scratch_at = model->bytes;
    model->operands = carve(model, size->dtype == DTYPE_BF16 ? flat / 2 : 0);
    model->gradient = carve(model, flat);
    model->losses = carve(model, (size_t)model->tokens * sizeof(float));
    for (model_layer *layer = model->layers;; layer++) {
        layer->input = carve(model, stream);
        layer->normed_input = carve(model, stream);
        if (layer == model->layers + size->layers)
            break;
        layer->qkv = carve(model, 3 * stream);
        layer->attention = carve(model, attention);
        layer->context = carve(model, stream);
        layer->middle = carve(model, stream);
        layer->normed_middle = carve(model, stream);
        layer->expanded = carve(model, 4 * stream);
        layer->activated = carve(model, 4 * stream);
    }
    int64_t widest = size->vocab > size->positions ? size->vocab : size->positions;
    model->logits = carve(model, column * (size_t)widest);
    model->d_stream = carve(model, stream);
    model->d_branch = carve(model, stream);
    model->d_wide = carve(model, 4 * stream);
    model->d_attention = carve(model, attention);
}

static void fill(replica_model *model, void *to, int byte, size_t bytes) {
    model->ok = model->ok && model->device->ops->device->fill(model->device, to, byte, bytes);
}

static bool take_memory(replica_model *model) {
    culprit_device *device = model->device;
    size_t room = 0;
    lay_out(model);
    if (!device->ops->device->free_memory(device, &room))
        return false;
    if (model->bytes > room)
        return DEVICE_FAIL(device, CAUSE_OUT_OF_MEMORY, 0,
                           "a model of this size needs %zu MiB, and %zu MiB are free",
                           model->bytes >> 20, room >> 20);
    if (!device->ops->device->allocate(device, model->bytes, (void **)&model->block))
        return false;
    lay_out(model);
    return true;
}

static uint64_t fingerprint_of(const replica_model *model) {
    culprit_device *device = model->device;
    char text[512];
    SET_FIELD(text, "%s %d %d", device->info.model, device->info.sm_count, (int)model->size.dtype);
    uint64_t hash = hash_bytes(0, text, strlen(text));
    for (size_t i = 0; i < model->plan_count; i++) {
        device->ops->gemm->fingerprint(device, model->plans[i], text, sizeof text);
        hash = hash_bytes(hash, text, strlen(text));
    }
    return hash;
}

bool model_open(replica_model *model, culprit_device *device, const model_size *size, int members) {
    *model = (replica_model){
        .device = device,
        .size = *size,
        .tokens = size->batch * size->sequence,
        .members = members,
        .layers = allocate((size_t)size->layers + 1, sizeof *model->layers),
    };
    list_tensors(model);
    model->ok = take_memory(model);
    if (!model->ok)
        return false;
    model_prepare(model);
    size_t bytes = model->trace_length * sizeof *model->digests;
    model->ok = model->ok && device->ops->device->allocate(device, bytes, (void **)&model->digests);
    if (model->ok)
        model->fingerprint = fingerprint_of(model);
    fill(model, model->digests, 0, bytes);
    model_poison(model);
    return model->ok;
}

bool model_close(replica_model *model) {
    culprit_device *device = model->device;
    bool closed = true;
    for (size_t i = 0; i < model->plan_count; i++)
        closed &= device->ops->gemm->release(device, model->plans[i]);
    closed &= device->ops->device->release(device, model->digests);
    closed &= device->ops->device->release(device, model->block);
    free(model->plans);
    free(model->labels);
    free(model->layers);
    free(model->tensors);
    return closed;
}

void model_apply(replica_model *model, const tensor_call *call) {
    model->ok = model->ok && model->device->ops->tensor->run(model->device, call);
}

void model_initialize(replica_model *model, float *state, uint64_t seed) {
    fill(model, state, 0, 3 * model->parameters * sizeof *state);
    for (size_t i = 0; i < model->tensor_count; i++) {
        const model_tensor *tensor = &model->tensors[i];
        float bound = i < OUTPUT_HEAD ? 1 : 1 / sqrtf((float)tensor->columns);
        model_apply(model, &(tensor_call){TENSOR_RANDOM, DTYPE_FP32, tensor->rows, tensor->columns,
                                          .out = state + tensor->at, .scale = bound,
                                          .seed = hash_bytes(seed, &i, sizeof i)});
    }
}

void model_poison(replica_model *model) {
    fill(model, model->block + model->scratch_at, 0xff, model->bytes - model->scratch_at);
}

/* Each sequence counts up from a random token, which a model can learn. Every micro-batch holds the
 * largest token and the largest position. */
void model_upload_batch(replica_model *model, uint64_t seed) {
    const model_size *size = &model->size;
    size_t count = (size_t)model->tokens;
    int32_t *indices = allocate(3 * count, sizeof *indices);
    uint64_t period = (uint64_t)size->max_token + 1;
    for (int64_t b = 0; b < size->batch; b++) {
        uint64_t start = hash_bytes(seed, &b, sizeof b) % period;
        for (int64_t t = 0; t < size->sequence; t++) {
            size_t row = (size_t)(t * size->batch + b);
            int64_t position = size->max_position - (size->sequence - 1 - t);
            indices[row] = (int32_t)(row ? (start + (uint64_t)t) % period : period - 1);
            indices[count + row] = position > 0 ? (int32_t)position : 0;
            indices[2 * count + row] = (int32_t)(((uint64_t)indices[row] + 1) % period);
        }
    }
    model->ok =
        model->ok && model->device->ops->device->upload(model->device, model->indices, indices,
                                                        3 * count * sizeof *indices);
    free(indices);
}

bool model_loss(replica_model *model, double *loss) {
    culprit_device *device = model->device;
    size_t count = (size_t)model->tokens;
    float *losses = allocate(count, sizeof *losses);
    model->ok = model->ok && device->ops->device->download(device, losses, model->losses,
                                                           count * sizeof *losses);
    *loss = 0;
    for (size_t i = 0; i < count; i++)
        *loss += losses[i] / (double)count;
    free(losses);
    return model->ok;
}

/* Grid steps in a gradient of 1: the finest with which the members' sum cannot overflow. */
float model_grid(const replica_model *model) {
    int32_t steps = (1 << 30) / model->members;
    return (float)steps;
}

bool model_reduce(replica_model *model) {
    comm_call call = {COMM_ALL_REDUCE,     COMM_INT32,     model->parameters,
                      model->contribution, model->reduced, 0};
    model->ok = model->ok && model->device->ops->comm->run(model->device, &call);
    return model->ok;
}

void model_update(replica_model *model) {
    model_apply(model,
                &(tensor_call){TENSOR_ADAM, DTYPE_FP32, (int64_t)model->parameters / MODEL_ROW,
                               MODEL_ROW, model->next_state, model->state, model->reduced,
                               .scale = 1 / (model_grid(model) * (float)model->members),
                               .rate = 0.25f / (float)model->size.width});
}

void model_advance(replica_model *model) {
    float *old = model->state;
    model->state = model->next_state;
    model->next_state = old;
}

void model_digest(replica_model *model, size_t slot, culprit_dtype dtype, const void *values,
                  size_t count) {
    size_t bytes = count * dtype_size(dtype);
    model->ok = model->ok && model->device->ops->tensor->digest(model->device, dtype, values, bytes,
                                                                &model->digests[slot]);
    model->digested += count;
}

bool model_collect(replica_model *model, tensor_digest *digests, size_t count) {
    culprit_device *device = model->device;
    size_t bytes = count * sizeof *digests;
    model->ok = model->ok && device->ops->device->download(device, digests, model->digests, bytes);
    fill(model, model->digests, 0, bytes);
    return model->ok;
}

bool model_digest_gradient(replica_model *model, const int32_t *gradient, tensor_digest *digests) {
    for (size_t i = 0; i < model->tensor_count; i++)
        model_digest(model, i, DTYPE_INT32, gradient + model->tensors[i].at,
                     model->tensors[i].padded);
    return model_collect(model, digests, model->tensor_count);
}

bool model_digest_state(replica_model *model, const float *state, tensor_digest *digests) {
    for (size_t i = 0; i < model->tensor_count; i++)
        model_digest(model, i, DTYPE_FP32, state + model->tensors[i].at, model->tensors[i].padded);
    model_digest(model, model->tensor_count, DTYPE_FP32, state + model->parameters,
                 2 * model->parameters);
    return model_collect(model, digests, model->tensor_count + 1);
}
