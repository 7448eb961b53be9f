/* The transformer is a real one: its gradients are those of its loss, and it learns. */
#include "crew.h"
#include "replica/replica_training.h"
#include "tensor_math.h"
#include "unit.h"

#include <stdlib.h>

static const char ODD_SIZES[] = "layers=2 width=16 heads=2 sequence=5 batch=3 vocab=11 positions=7";

static double loss_of(replica_model *model) {
    double loss = 0;
    assert_true(model_pass(model, 3, model->contribution, TRACE_NOTHING, NULL));
    assert_true(model_loss(model, &loss));
    return loss;
}

/* The slope of the loss along a direction, which moves one tensor. */
static double slope_along(replica_model *model, const model_tensor *tensor,
                          const float *direction) {
    const float step = 0.02f;
    size_t count = (size_t)(tensor->rows * tensor->columns);
    float *weights = model->state + tensor->at, *kept = allocate(count, sizeof *kept);
    double losses[2];
    memcpy(kept, weights, count * sizeof *kept);
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < count; i++)
            weights[i] = kept[i] + (side ? step : -step) * direction[i];
        losses[side] = loss_of(model);
    }
    memcpy(weights, kept, count * sizeof *kept);
    free(kept);
    return (losses[1] - losses[0]) / (2 * step);
}

static void gradients_match_finite_differences_at_every_weight(void **state) {
    (void)state;
    crew *team = crew_new(1, "replica", ODD_SIZES);
    model_size size = model_size_of(&team->members[0].job);
    replica_model model;
    assert_true(model_open(&model, &team->members[0].device, &size, 1));
    model_initialize(&model, model.state, 1);
    loss_of(&model);
    float *gradient = allocate(model.parameters, sizeof *gradient);
    float *direction = allocate(model.parameters, sizeof *direction);
    memcpy(gradient, model.gradient, model.parameters * sizeof *gradient);

    for (const model_tensor *tensor = model.tensors; tensor < model.tensors + model.tensor_count;
         tensor++) {
        double error = 0, length = 0;
        for (int64_t i = 0; i < tensor->rows * tensor->columns; i++) {
            direction[i] = 1;
            double slope = slope_along(&model, tensor, direction);
            direction[i] = 0;
            error += pow(slope - gradient[tensor->at + (size_t)i], 2);
            length += slope * slope;
        }
        if (!(length > 0 && sqrt(error / length) < 0.003))
            fail_msg("%s: the gradient is off by %g of its length", tensor->name,
                     sqrt(error / length));
    }
    free(gradient);
    free(direction);
    assert_true(model_close(&model));
    crew_free(team);
}

static void a_token_does_not_see_later_ones(void **state) {
    (void)state;
    float scores[2][3][3] = {0};
    tensor_call call = {TENSOR_ATTEND, DTYPE_FP32, 6, 3, scores, scores, .scale = 1};
    for (int64_t row = 0; row < call.rows; row++)
        tensor_row(&call, row, 0);
    const float even[3][3] = {{1, 0, 0}, {0.5f, 0.5f, 0}, {1.0f / 3, 1.0f / 3, 1.0f / 3}};
    assert_memory_equal(scores[0], even, sizeof even);
    assert_memory_equal(scores[1], even, sizeof even);
}

static void the_loss_falls(void **state) {
    (void)state;
    crew *team = crew_new(2, "replica", "steps=60 layers=1 width=32 sequence=8 batch=4 vocab=32");
    crew_run(team);
    crew_expect_pass(&team->members[0]);
    const char *text = strstr(crew_event(&team->members[0], EVENT_NOTE, "loss")->text, "loss ");
    char *rest = NULL;
    double first = strtod(text + strlen("loss "), &rest), last = strtod(rest + strlen(" to"), NULL);
    assert_true(fabs(first - log(32)) < 0.5);
    assert_true(last > 0 && last < first / 10);
    crew_free(team);
}

static void the_exponential_is_accurate(void **state) {
    (void)state;
    for (int i = -8000; i <= 8000; i++)
        assert_true(fabs(plain_exp((float)i / 100) / exp((double)((float)i / 100)) - 1) < 5e-7);
    assert_true(isnan(plain_exp(NAN)));
    assert_true(plain_exp(-INFINITY) < 1e-34f && isfinite(plain_exp(INFINITY)));
}

static tensor_digest digest_of(culprit_dtype dtype, const void *values, size_t bytes) {
    tensor_digest digest = {0};
    assert_true(linked_backend()->tensor->digest(NULL, dtype, values, bytes, &digest));
    return digest;
}

static void digests_see_any_one_or_two_bits(void **state) {
    (void)state;
    enum {
        BYTES = 22 /* with a tail */
    };
    const culprit_dtype dtypes[] = {DTYPE_BF16, DTYPE_INT32};
    for (size_t kind = 0; kind < COUNT_OF(dtypes); kind++) {
        alignas(8) unsigned char bytes[BYTES] = {0};
        uint64_t clean = digest_of(dtypes[kind], bytes, BYTES).value;
        for (int first = 0; first < 8 * BYTES; first++)
            for (int second = first; second < 8 * BYTES; second++) {
                bytes[first / 8] |= 1 << first % 8;
                bytes[second / 8] |= 1 << second % 8;
                assert_int_not_equal(digest_of(dtypes[kind], bytes, BYTES).value, clean);
                memset(bytes, 0, BYTES);
            }
    }
}

static void digests_flag_exactly_the_non_finite(void **state) {
    (void)state;
    for (uint32_t bits = 0; bits <= 0xffff; bits++) {
        alignas(8) uint16_t narrow[5] = {0};
        alignas(8) float wide[3] = {0};
        narrow[bits % 5] = (uint16_t)bits;
        wide[bits % 3] = bf16_to_float((uint16_t)bits);
        bool finite = isfinite(wide[bits % 3]);
        assert_int_equal(digest_of(DTYPE_BF16, narrow, sizeof narrow).non_finite == 0, finite);
        assert_int_equal(digest_of(DTYPE_FP32, wide, sizeof wide).non_finite == 0, finite);
    }
}

static void the_largest_sum_fits_the_grid(void **state) {
    (void)state;
    for (int members = 1; members <= 65536; members++) {
        float grid = model_grid(&(replica_model){.members = members});
        assert_true((int64_t)to_grid(INFINITY, grid) * members < INT32_MAX);
        assert_int_equal(to_grid(-3, grid), -to_grid(1, grid));
        assert_int_equal(to_grid(NAN, grid), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_finite_differences_at_every_weight),
        cmocka_unit_test(a_token_does_not_see_later_ones),
        cmocka_unit_test(the_loss_falls),
        cmocka_unit_test(the_exponential_is_accurate),
        cmocka_unit_test(digests_see_any_one_or_two_bits),
        cmocka_unit_test(digests_flag_exactly_the_non_finite),
        cmocka_unit_test(the_largest_sum_fits_the_grid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
