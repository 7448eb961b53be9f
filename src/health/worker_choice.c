#include "worker_choice.h"

#include "health.h"
#include "loader.h"
#include "machine.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The files that the worker must have mapped, in the form of a search path. */
#define ASKED_VARIABLE "CULPRIT_LIBRARIES"

static const double IMPORT_SECONDS = 180; /* a cold import from a network file system */
/* PCI device ids rise with the generations, and CUDA 13 dropped all before Turing. */
static const unsigned FIRST_TURING_DEVICE = 0x1e00;
/* Those that the checks call, each after the ones that it needs. */
static const library_kind TESTED[] = {LIBRARY_CUDART, LIBRARY_CUBLAS_LT, LIBRARY_CUBLAS,
                                      LIBRARY_NCCL};

static text_list installed_workers(void) {
    char *folder = shipped_path("libexec/culprit");
    text_list workers = paths_matching(folder, "/culprit-worker-cuda[0-9][0-9]");
    free(folder);
    return workers;
}

static int worker_major(const char *path) {
    return (int)strtol(path + strlen(path) - 2, NULL, 10);
}

/* A forward-compatibility package puts a newer libcuda over an old kernel module. */
static int newest_major_that_runs(void) {
    char version[32];
    int major = machine_driver_version(version, sizeof version) ? driver_cuda_major(version) : 0;
    loader_view view = {0};
    culprit_error unused;
    if (loader_trace("/proc/self/exe", NULL, "libcuda.so.1", &view, &unused)) {
        const library_file *driver = libraries_find(&view.libraries, LIBRARY_DRIVER, 0);
        if (driver && driver_cuda_major(driver->version) > 0)
            major = driver_cuda_major(driver->version);
    }
    loader_view_free(&view);

    pci_gpu gpus[MACHINE_MAX_GPUS];
    size_t count = machine_pci_gpus(gpus, false);
    for (size_t i = 0; i < count; i++)
        if (major > 12 && gpus[i].device_id < FIRST_TURING_DEVICE &&
            strcmp(gpus[i].driver, "nvidia") == 0)
            major = 12;
    return major > 0 ? major : INT_MAX;
}

static bool finds_its_libraries(const char *worker) {
    loader_view view = {0};
    culprit_error unused;
    bool found = loader_trace(worker, NULL, NULL, &view, &unused) && view.missing.count == 0;
    loader_view_free(&view);
    return found;
}

char *worker_for_driver(int *major) {
    text_list workers = installed_workers();
    if (workers.count == 0)
        return NULL;
    size_t newest = workers.count - 1;
    int limit = newest > 0 ? newest_major_that_runs() : INT_MAX;
    while (newest > 0 && worker_major(workers.items[newest]) > limit)
        newest--;
    size_t chosen = newest;
    for (size_t i = newest + 1; newest > 0 && i-- > 0;)
        if (finds_its_libraries(workers.items[i])) {
            chosen = i;
            break;
        }
    char *path = text_copy(workers.items[chosen]);
    *major = worker_major(path);
    text_list_free(&workers);
    return path;
}

static library_set asked_libraries(const char *search_path) {
    library_set asked = {0};
    char *copy = text_copy(search_path);
    for (char *rest = copy; rest;)
        libraries_add(&asked, strsep(&rest, ":"));
    free(copy);
    return asked;
}

static libraries_verdict compare(const library_set *asked, const library_set *mapped, char *reason,
                                 size_t size) {
    libraries_verdict verdict = LIBRARIES_AS_ASKED;
    for (size_t k = 0; k < COUNT_OF(TESTED); k++) {
        const library_file *wanted = libraries_find(asked, TESTED[k], 0);
        const library_file *got = libraries_find(mapped, TESTED[k], 0);
        for (size_t i = 0; wanted && i < mapped->count; i++)
            if (mapped->files[i].kind == TESTED[k] &&
                strcmp(mapped->files[i].path, wanted->path) != 0)
                got = &mapped->files[i];
        if (wanted && (!got || strcmp(got->path, wanted->path) != 0)) {
            field_format(reason, size, "--python asks for %s, but the worker loads %s",
                         wanted->path, got ? got->path : "no such library");
            return LIBRARIES_NOT_AS_ASKED;
        }
        if (!wanted && got) {
            size_t used = verdict == LIBRARIES_BORROWED ? strlen(reason) : 0;
            field_format(reason + used, size - used,
                         "%sthe Python environment has no %s file, so %s was tested instead",
                         used ? "; " : "", library_name(TESTED[k]), got->path);
            verdict = LIBRARIES_BORROWED;
        }
    }
    return verdict;
}

libraries_verdict health_verify_libraries(char *reason, size_t size) {
    const char *search_path = getenv(ASKED_VARIABLE);
    if (!search_path)
        return LIBRARIES_AS_ASKED;
    library_set asked = asked_libraries(search_path), mapped = libraries_mapped_here();
    libraries_verdict verdict = compare(&asked, &mapped, reason, size);
    libraries_free(&mapped);
    libraries_free(&asked);
    return verdict;
}

static void add_search_path(text_list *environment, const char *name, text_buffer *entries) {
    const char *inherited = getenv(name);
    if (entries->text)
        text_list_add(environment, "%s=%s%s%s", name, entries->text + 1,
                      inherited && *inherited ? ":" : "", inherited ? inherited : "");
    free(entries->text);
}

/* Preloading names files, so it can also reproduce a mix that no order of folders would. It cannot
 * take a path with a space. */
static void add_settings(const library_set *asked, text_list *environment) {
    text_buffer all = {0}, preloaded = {0}, folders = {0};
    for (size_t i = 0; i < asked->count; i++) {
        const char *path = asked->files[i].path;
        text_append(&all, ":%s", path);
        if (strchr(path, ' '))
            text_append(&folders, ":%.*s", (int)(path_name(path) - path - 1), path);
        else
            text_append(&preloaded, ":%s", path);
    }
    add_search_path(environment, "LD_PRELOAD", &preloaded);
    add_search_path(environment, "LD_LIBRARY_PATH", &folders);
    text_list_add(environment, ASKED_VARIABLE "=%s", all.text ? all.text + 1 : "");
    free(all.text);
}

static bool would_load(const char *worker, const text_list *environment, const library_set *asked,
                       culprit_error *error) {
    loader_view view = {0};
    char reason[sizeof error->text];
    bool fits = loader_trace(worker, environment, NULL, &view, error);
    if (fits && view.missing.count > 0)
        fits = FAIL(error, "%s needs %s, which neither the environment nor the system has",
                    path_name(worker), view.missing.items[0]);
    if (fits && compare(asked, &view.libraries, reason, sizeof reason) == LIBRARIES_NOT_AS_ASKED)
        fits = FAIL(error, "%s", reason);
    /* A mixed pair lacks symbols too, and that is for the run to show. */
    if (fits && view.undefined.count > 0 && !libraries_mixed(asked, reason, sizeof reason))
        fits = FAIL(error,
                    "the environment's libraries lack %s, which %s needs: build Culprit against "
                    "a toolkit and NCCL as old as theirs",
                    view.undefined.items[0], path_name(worker));
    loader_view_free(&view);
    return fits;
}

static char *worker_of_major(int major, culprit_error *error) {
    text_list workers = installed_workers();
    text_buffer others = {0};
    char *path = NULL;
    for (size_t i = 0; i < workers.count; i++) {
        text_append(&others, "%s %d", i ? " and" : "only for CUDA", worker_major(workers.items[i]));
        if (!path && worker_major(workers.items[i]) == major)
            path = text_copy(workers.items[i]);
    }
    if (!path)
        error_format(error, "the environment uses CUDA %d, and this installation has a worker %s%s",
                     major, others.text ? others.text : "for no CUDA version",
                     major < 12 ? "; Culprit needs CUDA 12 or later"
                                : ": build Culprit with that toolkit into the same prefix");
    free(others.text);
    text_list_free(&workers);
    return path;
}

bool worker_for_python(const python_environment *python, char **worker_path, text_list *environment,
                       culprit_error *error) {
    int major = python_cuda_major(python);
    if (major == 0 || !libraries_find(&python->loaded, LIBRARY_CUBLAS, major))
        return FAIL(error, "%s",
                    python->failure[0] ? python->failure : "the environment loads no libcublas");
    char *worker = worker_of_major(major, error);
    if (!worker)
        return false;

    library_set asked = {0};
    for (size_t k = 0; k < COUNT_OF(TESTED); k++) {
        const library_file *file =
            libraries_find(&python->loaded, TESTED[k], TESTED[k] == LIBRARY_NCCL ? 0 : major);
        /* A wheel's renamed copy cannot stand in for the library that the worker names. */
        if (file && path_name(file->path)[strlen(library_name(file->kind))] == '.')
            libraries_add(&asked, file->path);
    }
    add_settings(&asked, environment);
    bool fits = libraries_find(&asked, LIBRARY_CUBLAS, 0)
                    ? would_load(worker, environment, &asked, error)
                    : FAIL(error, "the environment's libcublas is a renamed private copy");
    libraries_free(&asked);
    if (fits)
        *worker_path = worker;
    else
        free(worker);
    return fits;
}

bool health_choose_cuda_worker(const char *python, char **worker_path, text_list *environment,
                               culprit_error *error) {
    if (!python) {
        int major = 0;
        *worker_path = worker_for_driver(&major);
        return *worker_path || FAIL(error, "this build has no CUDA worker, so it cannot test GPUs: "
                                           "build it where a CUDA toolkit and NCCL are installed");
    }
    python_environment inspected;
    if (!python_inspect(python, IMPORT_SECONDS, &inspected, error))
        return false;
    bool chosen = worker_for_python(&inspected, worker_path, environment, error) ||
                  FAIL(error, "cannot test the libraries of %s: %s", python, error->text);
    python_environment_free(&inspected);
    return chosen;
}
