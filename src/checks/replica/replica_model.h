/* A small transformer on one device: pre-norm blocks of causal attention and a SiLU MLP.
 *
 * Row `t * batch + b` of an activation is token t of sequence b, and a row of `qkv` holds query,
 * key and value head by head. So one stride leads from each head of each sequence to the next. */
#ifndef CHECKS_REPLICA_MODEL_H
#define CHECKS_REPLICA_MODEL_H

#include "checks.h"
#include "culprit/backend/tensor.h"

typedef struct {
    culprit_dtype dtype;
    int64_t layers, width, heads, sequence, batch;
    int64_t vocab, max_token, positions, max_position;
} model_size;

/* The case's values, and for the rest those that suit the back end. Only `dtype` depends on the
 * device, so that a mixed fleet trains one model. */
model_size model_size_of(const culprit_job *job);

typedef struct {
    char name[40];
    int64_t rows, columns;
    size_t at, padded; /* its part of the weights, or of a gradient, in elements */
} model_tensor;

/* Tensors are padded to whole rows of this many elements, which keeps bf16 ones aligned too. */
enum {
    MODEL_ROW = 128
};

/* The order of `tensors`: these, then LAYER_TENSORS for each layer. */
enum {
    TOKEN_EMBEDDING,
    POSITION_EMBEDDING,
    OUTPUT_HEAD,
    FIRST_LAYER_TENSOR
};
enum {
    LAYER_QKV,
    LAYER_PROJECTION,
    LAYER_EXPAND,
    LAYER_CONTRACT,
    LAYER_TENSORS
};

/* What the backward pass needs from the forward one. */
typedef struct {
    void *input, *normed_input, *qkv, *attention, *context;
    void *middle, *normed_middle, *expanded, *activated;
} model_layer;

/* What one digest of a trace covers. */
typedef struct {
    const char *stage;
    char tensor[64];
} trace_label;

typedef enum {
    TRACE_NOTHING,
    TRACE_GRADIENTS, /* the other digests stay 0 */
    TRACE_ALL,       /* the result of every GEMM: rounding can hide a wrong low bit from the next */
} trace_depth;

typedef struct {
    culprit_device *device;
    model_size size;
    int64_t tokens;
    int members;
    bool ok; /* once a device call has failed, no more are made */

    model_tensor *tensors;
    size_t tensor_count, parameters;

    /* Device memory: all but `digests` is carved from `block`. */
    char *block;
    float *state, *next_state; /* weights, then the optimizer's two moments */
    int32_t *contribution;     /* this rank's gradient, on a fixed-point grid */
    int32_t *recomputed, *reduced;
    int32_t *indices;         /* of tokens, positions and targets */
    size_t scratch_at, bytes; /* from `scratch_at` on, nothing outlives a pass */
    void *operands;           /* the weights as bf16 */
    float *gradient, *losses;
    model_layer *layers; /* and one more, for the last block's output */
    void *logits, *d_stream, *d_branch, *d_wide, *d_attention;
    tensor_digest *digests;

    gemm_plan **plans;
    size_t plan_count;
    uint64_t fingerprint; /* equal where a pass gives equal bits */

    /* A trace is `trace_length` digests, of which the last `tensor_count` are the contribution's.
     */
    trace_label *labels;
    size_t trace_length;
    uint64_t digested; /* elements, so far */
} replica_model;

/* For a group of `members`. Close it even if this fails. */
MUST_CHECK bool model_open(replica_model *model, culprit_device *device, const model_size *size,
                           int members);
bool model_close(replica_model *model);

/* These queue work. Those that return something wait for it, and return `model->ok`. */
void model_initialize(replica_model *model, float *state, uint64_t seed);
/* Fills what a pass writes with NaNs, so that a call that does nothing cannot look right. */
void model_poison(replica_model *model);
/* Forward and backward over the micro-batch of that seed, into `gradient` and `contribution`. */
MUST_CHECK bool model_pass(replica_model *model, uint64_t seed, int32_t *contribution,
                           trace_depth depth, tensor_digest *trace);
/* The mean loss of the last pass. */
MUST_CHECK bool model_loss(replica_model *model, double *loss);
/* Sums all members' `contribution` into `reduced`. */
MUST_CHECK bool model_reduce(replica_model *model);
/* `next_state`, from `state` and `reduced`. */
void model_update(replica_model *model);
void model_advance(replica_model *model);

/* A digest for each tensor. */
MUST_CHECK bool model_digest_gradient(replica_model *model, const int32_t *gradient,
                                      tensor_digest *digests);
/* A digest for each tensor, and one more for the moments. */
MUST_CHECK bool model_digest_state(replica_model *model, const float *state,
                                   tensor_digest *digests);
/* Digests of a GEMM that picks rows of the weights, and of those rows. They must be equal. */
MUST_CHECK bool model_known_answer(replica_model *model, uint64_t seed, tensor_digest *expected,
                                   tensor_digest *actual);

/* Between this folder's files. */
float model_grid(const replica_model *model);
void model_upload_batch(replica_model *model, uint64_t seed);
void model_apply(replica_model *model, const tensor_call *call);
void model_digest(replica_model *model, size_t slot, culprit_dtype dtype, const void *values,
                  size_t count);
/* Downloads the first `count` digests, and zeroes them for their next use. */
MUST_CHECK bool model_collect(replica_model *model, tensor_digest *digests, size_t count);
/* Walks through a pass without running it, to fill in `plans` and `labels`. */
void model_prepare(replica_model *model);

#endif
