#include "doctor_output.h"

#include <math.h>
#include <stdlib.h>

static size_t count_remarks(const doctor_exam *exam, remark_level level) {
    size_t count = 0;
    for (size_t i = 0; i < exam->remark_count; i++)
        count += exam->remarks[i].level == level;
    return count;
}

static void write_remarks(const doctor_exam *exam, remark_level level, const char *title,
                          text_buffer *page) {
    if (count_remarks(exam, level) > 0)
        text_append(page, "\n%s\n", title);
    for (size_t i = 0; i < exam->remark_count; i++) {
        const doctor_remark *remark = &exam->remarks[i];
        if (remark->level != level)
            continue;
        bool named = level == REMARK_PROBLEM;
        text_append(page, "  - %s%s%s\n", named ? cause_name(remark->cause) : "", named ? ": " : "",
                    remark->text);
        if (remark->action[0])
            text_append(page, "    %s\n", remark->action);
    }
}

static void write_size(const char *before, double bytes, const char *after, text_buffer *page) {
    if (isinf(bytes))
        text_append(page, "%sunlimited%s", before, after);
    else if (!isnan(bytes))
        text_append(page, "%s%.4g %s%s", before, bytes / (bytes < 0x1p30 ? 0x1p20 : 0x1p30),
                    bytes < 0x1p30 ? "MiB" : "GiB", after);
}

static void write_versions(const doctor_exam *exam, text_buffer *page) {
    text_append(page, "\nDriver   %s", exam->kernel_module[0] ? exam->kernel_module : "not loaded");
    if (exam->driver.version > 0)
        text_append(page, ", for CUDA %d.%d", exam->driver.version / 1000,
                    exam->driver.version % 1000 / 10);
    if (exam->runtime > 0)
        text_append(page, "\nRuntime  CUDA %d", exam->runtime / 1000);
    if (exam->runtime > 0 && exam->runtime_minor_known)
        text_append(page, ".%d", exam->runtime % 1000 / 10);
    const python_environment *python = &exam->python;
    if (exam->has_python)
        text_append(page, "\nPython   %s, %s%s%s", python->version,
                    python->framework[0] ? python->framework : "without a framework",
                    python->framework_version[0] ? " " : "", python->framework_version);
    if (python->cuda[0])
        text_append(page, ", built for CUDA %s", python->cuda);
    for (size_t i = 0; i < python->architectures.count; i++)
        text_append(page, "%s %s", i ? "" : " and", python->architectures.items[i]);
    if (exam->worker)
        text_append(page, "\nWorker   %s", exam->worker);
    text_append(page, "\nLimits   /dev/shm%s", isnan(exam->shared_memory) ? " unusable" : "");
    write_size(" ", exam->shared_memory_free, " free", page);
    write_size(", locked memory ", exam->locked_memory, "", page);
    text_append(page, "\n");
}

static void write_gpus(const doctor_exam *exam, text_buffer *page) {
    text_append(page, "\nGPUs\n%s", exam->gpu_count > 0 ? "" : "  none\n");
    for (size_t i = 0; i < exam->gpu_count; i++) {
        const doctor_gpu *gpu = &exam->gpus[i];
        text_append(page, "  %zu  %s  %s", i, gpu->pci, gpu->model[0] ? gpu->model : "no answer");
        if (gpu->capability > 0)
            text_append(page, ", sm_%d", gpu->capability);
        if (gpu->nvml) {
            write_size(", ", gpu->nvml->values[GPU_MEMORY_FREE], " free", page);
            write_size(" of ", gpu->nvml->values[GPU_MEMORY], "", page);
        }
        text_append(page, "%s\n", gpu->visible ? "" : ", hidden from CUDA");
    }
}

static void write_libraries(const doctor_exam *exam, text_buffer *page) {
    text_append(page, "\nLibraries that %s would load\n",
                exam->has_python ? "this Python"
                : exam->worker   ? "the worker"
                                 : "a program");
    for (library_kind kind = 0; kind <= LIBRARY_NVML; kind++) {
        if (!libraries_find(&exam->libraries, kind, 0))
            text_append(page, "  %-13s none\n", library_name(kind));
        for (size_t i = 0; i < exam->libraries.count; i++) {
            const library_file *file = &exam->libraries.files[i];
            char release[48];
            library_release(file, release, sizeof release);
            if (file->kind == kind)
                text_append(page, "  %-13s %-17s %s\n", library_name(kind), release, file->path);
        }
    }
}

void doctor_write_text(const doctor_exam *exam, FILE *out) {
    text_buffer page = {0};
    size_t problems = count_remarks(exam, REMARK_PROBLEM);
    size_t warnings = count_remarks(exam, REMARK_WARNING);
    text_append(&page, "%s: %zu problem%s, %zu warning%s\n", verdict_name(doctor_verdict(exam)),
                problems, problems == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s");
    write_remarks(exam, REMARK_PROBLEM, "Problems", &page);
    write_remarks(exam, REMARK_WARNING, "Warnings", &page);
    write_versions(exam, &page);
    write_gpus(exam, &page);
    write_libraries(exam, &page);
    for (size_t i = 0; i < exam->variables.count; i++)
        text_append(&page, "%s  %s\n", i ? "" : "\nVariables\n", exam->variables.items[i]);
    write_remarks(exam, REMARK_BLIND_SPOT, "Not examined", &page);
    if (problems == 0)
        text_append(&page, "\nNo work ran on a GPU. To test them: culprit launch quick%s\n",
                    exam->has_python && exam->worker ? " --python PATH" : "");
    text_make_printable(page.text);
    fputs(page.text, out);
    free(page.text);
}
