/* The parts of a shared library that say which build it is. Any bytes are safe to pass. */
#ifndef HEALTH_ELF_IMAGE_H
#define HEALTH_ELF_IMAGE_H

#include "culprit/base.h"

typedef struct {
    const unsigned char *bytes;
    size_t size;
} byte_span;

/* Empty where the file cannot be mapped. */
byte_span elf_map(const char *path);
void elf_unmap(byte_span image);

/* Empty where there is no such section. */
byte_span elf_section(byte_span image, const char *name);
/* The linker's hash of the contents, in hexadecimal; empty where there is none. */
void elf_build_id(byte_span image, char *id, size_t size);
/* The dotted number that follows `marker` among the constants; empty where there is none. */
void elf_number_after(byte_span image, const char *marker, char *number, size_t size);

/* Adds the GPU architectures of the embedded code: "sm_90", "sm_90a", or "compute_90" for PTX. */
void elf_architectures(byte_span image, text_list *architectures);

#endif
