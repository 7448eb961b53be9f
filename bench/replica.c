/* Times a `replica` step with its cross-checks beside the same step without them, on a lone rank.
 * That is the dearest case: there is no network time for both to share, and the update is repeated.
 *
 *   replica-cpu ["width: 256, layers: 4"]
 */
#include "replica/replica_training.h"
#include "rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    STEPS = 160,
    SPARSEST = 8
};

/* On the CPU, the time that other programs take is left out. */
static double now(const bench_rig *rig) {
    return strcmp(rig->ops.name, "cpu") == 0 ? (double)clock() / CLOCKS_PER_SEC : clock_seconds();
}

static double time_bare(bench_rig *rig, replica_model *model, int steps) {
    double began = now(rig);
    for (int step = 0; step < steps; step++) {
        rig_require(rig,
                    model_pass(model, (uint64_t)step, model->contribution, TRACE_NOTHING, NULL) &&
                        model_reduce(model));
        model_update(model);
        model_advance(model);
    }
    rig_require(rig, model->ok && rig->ops.device->wait(&rig->device));
    return (now(rig) - began) / steps;
}

static double time_checked(bench_rig *rig, replica_training *training, int steps) {
    double began = now(rig);
    for (int step = 0; step < steps; step++)
        rig_require(rig, training_step(training, false));
    return (now(rig) - began) / steps;
}

/* They take turns, and the fastest round of each counts. */
static bool compare(bench_rig *rig, const char *keys, int every) {
    culprit_case spec =
        rig_case("check: replica, recompute_every: %d%s%s", every, *keys ? ", " : "", keys);
    culprit_job job = {&spec, .seed = 1, .host = &rig->host, .device = &rig->device,
                       .result = {.status = STATUS_PASS}};
    model_size size = model_size_of(&job);
    replica_training training;
    replica_model model;
    rig_require(rig, training_open(&training, &job));
    rig_require(rig, model_open(&model, &rig->device, &size, 1));
    model_initialize(&model, model.state, job.seed);
    double bare = 0, checked = 0;
    for (int round = 0; round < STEPS / every; round++) {
        double without = time_bare(rig, &model, every), with = time_checked(rig, &training, every);
        bare = round == 0 || without < bare ? without : bare;
        checked = round == 0 || with < checked ? with : checked;
    }
    rig_require(rig, model_close(&model) && training_close(&training));
    printf("%15d %12.2f %10.2f %6.2f %s\n", every, 1e3 * bare, 1e3 * checked, checked / bare,
           job.result.message);
    case_free(&spec);
    return job.result.status == STATUS_PASS;
}

int main(int count, char **arguments) {
    static bench_rig rig;
    if (!rig_open(&rig))
        return EXIT_FAILURE;
    printf("%s\nrecompute_every unchecked_ms checked_ms  ratio\n", rig.device.info.model);
    bool passed = true;
    for (int every = 1; every <= SPARSEST; every *= 2)
        passed &= compare(&rig, count > 1 ? arguments[1] : "", every);
    rig_close(&rig);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
