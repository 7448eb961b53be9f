/* Whether the toolkit, the framework, NCCL and the worker have code for each GPU. */
#include "doctor_steps.h"
#include "elf_image.h"

#include <stdlib.h>
#include <string.h>

typedef enum {
    CODE_NONE,
    CODE_PTX, /* the driver would compile it at each cold start */
    CODE_MACHINE,
} code_fit;

/* Machine code runs on later minor versions of its own major one, and PTX on everything later.
 * A suffix "a" ties either to one chip, and "f" to its family. */
static code_fit fit_of(const char *architecture, int capability) {
    const char *digits = strchr(architecture, '_');
    char *suffix = NULL;
    long built = digits ? strtol(digits + 1, &suffix, 10) : 0;
    if (built <= 0 || built > capability || (*suffix == 'a' && built != capability))
        return CODE_NONE;
    bool same_family = built / 10 == capability / 10;
    if (text_starts_with(architecture, "sm_"))
        return same_family ? CODE_MACHINE : CODE_NONE;
    return *suffix == 'f' && !same_family ? CODE_NONE : CODE_PTX;
}

static void judge_code(doctor_exam *exam, const doctor_gpu *gpu, const char *owner,
                       const text_list *architectures) {
    static const char action[] = "Install or make a build that includes this architecture.";
    code_fit best = CODE_NONE;
    text_buffer all = {0};
    for (size_t i = 0; i < architectures->count; i++) {
        code_fit fit = fit_of(architectures->items[i], gpu->capability);
        best = fit > best ? fit : best;
        text_append(&all, " %s", architectures->items[i]);
    }
    bool driver_is_older = exam->driver.version > 0 && exam->driver.version < exam->runtime;
    if (!all.text)
        doctor_blind_spot(exam, "%s does not say which GPUs it was built for", owner);
    else if (best == CODE_NONE)
        doctor_problem(exam, SCOPE_STACK, CAUSE_ARCH_UNSUPPORTED, action,
                       "%s has no code for the %s (sm_%d), only for%s", owner, gpu->model,
                       gpu->capability, all.text);
    else if (best == CODE_PTX && driver_is_older)
        doctor_problem(exam, SCOPE_STACK, CAUSE_ARCH_UNSUPPORTED, action,
                       "%s has only PTX for the %s (sm_%d), of a toolkit newer than the driver",
                       owner, gpu->model, gpu->capability);
    else if (best == CODE_PTX)
        doctor_warn(exam, CAUSE_ARCH_UNSUPPORTED, action,
                    "%s has only PTX for the %s (sm_%d), which the driver must compile first",
                    owner, gpu->model, gpu->capability);
    free(all.text);
}

static void judge_file(doctor_exam *exam, const doctor_gpu *gpu, const char *path) {
    text_list architectures = {0};
    byte_span image = elf_map(path);
    elf_architectures(image, &architectures);
    elf_unmap(image);
    if (architectures.count > 0)
        judge_code(exam, gpu, path, &architectures);
    text_list_free(&architectures);
}

static void judge_toolkit(doctor_exam *exam, const doctor_gpu *gpu) {
    /* The first toolkit whose libraries run on a family, and the first that no longer does. */
    static const struct {
        int capability, first, dropped;
    } families[] = {{120, 12080, 0},   {110, 13000, 0}, {100, 12080, 0},   {90, 11080, 0},
                    {80, 11000, 0},    {75, 10000, 0},  {70, 9000, 13000}, {60, 8000, 13000},
                    {50, 6050, 13000}, {0, 0, 12000}};
    size_t i = 0;
    while (gpu->capability < families[i].capability)
        i++;
    int first = families[i].first, dropped = families[i].dropped;
    int newest_possible = exam->runtime + (exam->runtime_minor_known ? 0 : 990);
    if (newest_possible < first)
        doctor_problem(exam, SCOPE_STACK, CAUSE_ARCH_UNSUPPORTED,
                       "Install a build for a newer CUDA version.",
                       "the %s (sm_%d) needs CUDA %d.%d or later, and the libraries are older",
                       gpu->model, gpu->capability, first / 1000, first % 1000 / 10);
    else if (dropped && exam->runtime >= dropped)
        doctor_problem(exam, SCOPE_STACK, CAUSE_ARCH_UNSUPPORTED,
                       "Install a build for an older CUDA version.",
                       "CUDA %d dropped the %s (sm_%d), and the libraries are of CUDA %d",
                       dropped / 1000, gpu->model, gpu->capability, exam->runtime / 1000);
}

static bool is_first_of_its_kind(const doctor_exam *exam, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (exam->gpus[i].visible && exam->gpus[i].capability == exam->gpus[index].capability)
            return false;
    return exam->gpus[index].visible && exam->gpus[index].capability > 0;
}

void examine_architectures(doctor_exam *exam) {
    const python_environment *python = &exam->python;
    const library_file *nccl = libraries_find(&exam->libraries, LIBRARY_NCCL, 0);
    char framework[80];
    SET_FIELD(framework, "%s %s", python->framework, python->framework_version);
    for (size_t i = 0; i < exam->gpu_count; i++) {
        if (!is_first_of_its_kind(exam, i))
            continue;
        const doctor_gpu *gpu = &exam->gpus[i];
        if (exam->runtime > 0)
            judge_toolkit(exam, gpu);
        if (python->cuda[0])
            judge_code(exam, gpu, framework, &python->architectures);
        if (nccl)
            judge_file(exam, gpu, nccl->path);
        if (exam->worker && !exam->has_python)
            judge_file(exam, gpu, exam->worker);
    }
}
