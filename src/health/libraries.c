#include "libraries.h"

#include "elf_image.h"
#include "health.h"
#include "machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Wheels keep libraries at most this far below their metadata: nvidia/cublas/lib/FILE. */
enum {
    WHEEL_DEPTH = 4
};

const char *library_name(library_kind kind) {
    static const char *const names[LIBRARY_KIND_COUNT] = {
        "libcublas", "libcublasLt",  "libcudart",   "libnccl",    "libnvJitLink",
        "libcuda",   "libnvidia-ml", "libnccl-net", "libopenblas"};
    return names[kind];
}

static bool is_of_kind(const char *file_name, library_kind kind) {
    if (!text_starts_with(file_name, library_name(kind)) || !strstr(file_name, ".so"))
        return false;
    const char *rest = file_name + strlen(library_name(kind));
    if (kind == LIBRARY_NCCL_NET || kind == LIBRARY_OPENBLAS)
        return true;
    /* A wheel's private copy has a hash in its name: libcudart-9335f6a2.so.12. */
    if (rest[0] == '-' && strspn(rest + 1, "0123456789abcdef") == 8)
        rest += 9;
    return text_starts_with(rest, ".so");
}

static void set_version(library_file *file, const char *source, const char *text, size_t length) {
    SET_FIELD(file->version, "%.*s", (int)length, text);
    file->source = source;
}

static void read_file_name(library_file *file) {
    const char *name = path_name(file->path);
    const char *numbers = strstr(name, ".so") + strlen(".so");
    const char *release = strstr(name, "-r0."); /* libopenblasp-r0.3.21.so */
    if (release && release < numbers - strlen(".so"))
        set_version(file, "file name", release + 2, (size_t)(numbers - release) - strlen("-r.so"));
    if (*numbers++ != '.')
        return;
    file->major = (int)strtol(numbers, NULL, 10);
    /* WSL calls its driver library libcuda.so.1.1. */
    if (strchr(numbers, '.') && !(file->kind == LIBRARY_DRIVER && file->major == 1))
        set_version(file, "file name", numbers, strspn(numbers, "0123456789."));
}

/* The size that a wheel's RECORD gives for the file, or -1. */
static long long recorded_size(const char *record_path, const char *relative) {
    FILE *record = fopen(record_path, "re");
    if (!record)
        return -1;
    long long size = -1;
    char *line = NULL;
    for (size_t room = 0; size < 0 && getline(&line, &room, record) > 0;)
        if (text_starts_with(line, relative) && line[strlen(relative)] == ',')
            size = strtoll(strrchr(line, ',') + 1, NULL, 10);
    free(line);
    (void)fclose(record);
    return size > 0 ? size : -1;
}

/* Two wheels may claim one path (nccl-cu12 and nccl-cu13 do), so the size must agree too. */
static void read_wheel(library_file *file, size_t file_size) {
    char *folder = text_copy(file->path);
    for (int depth = 0; depth < WHEEL_DEPTH && strrchr(folder, '/') && !file->source; depth++) {
        *strrchr(folder, '/') = '\0';
        text_list records = paths_matching(folder, "/nvidia_*.dist-info/RECORD");
        for (size_t i = 0; i < records.count && !file->source; i++) {
            long long size = recorded_size(records.items[i], file->path + strlen(folder) + 1);
            if (size < 0)
                continue;
            const char *version = strchr(records.items[i] + strlen(folder), '-') + 1;
            const char *end = strstr(version, ".dist-info/");
            file->replaced = (size_t)size != file_size;
            if (!file->replaced && end)
                set_version(file, "pip package", version, (size_t)(end - version));
        }
        text_list_free(&records);
    }
    free(folder);
}

static void read_contents(library_file *file, byte_span image) {
    char version[sizeof file->version] = "", marker[64];
    if (file->kind == LIBRARY_NCCL) {
        elf_number_after(image, "NCCL version ", version, sizeof version);
        SET_FIELD(marker, "NCCL version %s+cuda", version);
        elf_number_after(image, marker, file->built_for, sizeof file->built_for);
    } else if (file->kind == LIBRARY_JIT_LINK && !file->source) {
        elf_number_after(image, "Cuda compilation tools, release ", version, sizeof version);
    }
    if (version[0])
        set_version(file, "contents", version, strlen(version));
}

void libraries_add(library_set *set, const char *path) {
    library_kind kind = 0;
    while (kind < LIBRARY_KIND_COUNT && !is_of_kind(path_name(path), kind))
        kind++;
    if (kind == LIBRARY_KIND_COUNT)
        return;
    library_file file = {.kind = kind, .path = realpath(path, NULL)};
    if (!file.path || !is_of_kind(path_name(file.path), kind)) {
        free(file.path);
        file.path = text_copy(path);
    }
    for (size_t i = 0; i < set->count; i++)
        if (strcmp(set->files[i].path, file.path) == 0) {
            free(file.path);
            return;
        }
    byte_span image = elf_map(file.path);
    read_file_name(&file);
    read_wheel(&file, image.size);
    read_contents(&file, image);
    elf_build_id(image, file.build_id, sizeof file.build_id);
    elf_unmap(image);
    set->files = grow(set->files, set->count, sizeof file);
    set->files[set->count++] = file;
}

const library_file *libraries_find(const library_set *set, library_kind kind, int major) {
    for (size_t i = 0; i < set->count; i++)
        if (set->files[i].kind == kind && (major == 0 || set->files[i].major == major))
            return &set->files[i];
    return NULL;
}

void libraries_free(library_set *set) {
    for (size_t i = 0; i < set->count; i++)
        free(set->files[i].path);
    free(set->files);
    *set = (library_set){0};
}

library_set libraries_mapped_here(void) {
    library_set set = {0};
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return set;
    /* Looking at a library maps it, so the list is read to its end first. */
    text_list paths = {0};
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, maps) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        if (path && !text_list_has(&paths, path))
            text_list_add(&paths, "%s", path);
    }
    free(line);
    (void)fclose(maps);
    for (size_t i = 0; i < paths.count; i++)
        libraries_add(&set, paths.items[i]);
    text_list_free(&paths);
    return set;
}

void library_release(const library_file *file, char *text, size_t size) {
    if (file->version[0])
        field_format(text, size, "%s", file->version);
    else if (file->build_id[0])
        field_format(text, size, "%d+build.%.8s", file->major, file->build_id);
    else
        field_format(text, size, "%d", file->major);
}

/* Whether a libcublasLt stands beside this libcublas, and is another build than `loaded`. */
static bool passed_over_its_own(const library_file *blas, const library_file *loaded) {
    char *folder = path_folder(blas->path);
    char *own_path = text_format("%s/libcublasLt.so.%d", folder, blas->major);
    byte_span image = elf_map(own_path);
    char own[sizeof loaded->build_id];
    elf_build_id(image, own, sizeof own);
    elf_unmap(image);
    free(own_path);
    free(folder);
    return own[0] && loaded->build_id[0] && strcmp(own, loaded->build_id) != 0;
}

static bool of_different_releases(const library_file *blas, const library_file *lt) {
    if (blas->version[0] && lt->version[0])
        return strcmp(blas->version, lt->version) != 0;
    bool one_overwritten = (blas->replaced && lt->version[0]) || (lt->replaced && blas->version[0]);
    return one_overwritten || passed_over_its_own(blas, lt);
}

bool libraries_mixed(const library_set *set, char *reason, size_t size) {
    for (size_t i = 0; i < set->count; i++) {
        const library_file *blas = &set->files[i];
        const library_file *lt = libraries_find(set, LIBRARY_CUBLAS_LT, blas->major);
        if (blas != libraries_find(set, LIBRARY_CUBLAS, blas->major) || !lt ||
            !of_different_releases(blas, lt))
            continue;
        char blas_release[48], lt_release[48];
        library_release(blas, blas_release, sizeof blas_release);
        library_release(lt, lt_release, sizeof lt_release);
        field_format(reason, size,
                     "libcublas %s and libcublasLt %s are from different releases: %s and %s",
                     blas_release, lt_release, blas->path, lt->path);
        return true;
    }
    return false;
}

bool health_libraries_clash(char *reason, size_t size) {
    library_set mapped = libraries_mapped_here();
    bool mixed = libraries_mixed(&mapped, reason, size);
    libraries_free(&mapped);
    return mixed;
}
