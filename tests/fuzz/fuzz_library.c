#include "elf_image.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

static void read_all(byte_span image) {
    char text[41];
    text_list architectures = {0};
    elf_build_id(image, text, sizeof text);
    elf_number_after(image, "NCCL version ", text, sizeof text);
    elf_architectures(image, &architectures);
    text_list_free(&architectures);
}

/* The input is read as a whole file, and then as each section of a well-formed one. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_all((byte_span){data, size});
    static const char names[] = ".nv_fatbin\0.rodata\0.note.gnu.build-id";
    struct {
        Elf64_Ehdr header;
        Elf64_Shdr sections[4];
        char names[sizeof names];
    } start = {.header = {.e_ident = ELFMAG "\2", .e_shoff = sizeof(Elf64_Ehdr), .e_shnum = 4}};
    memcpy(start.names, names, sizeof names);
    start.sections[0] = (Elf64_Shdr){.sh_name = sizeof names - 1,
                                     .sh_offset = sizeof start.header + sizeof start.sections,
                                     .sh_size = sizeof names};
    for (size_t i = 1, name = 0; i < 4; name += strlen(names + name) + 1, i++)
        start.sections[i] =
            (Elf64_Shdr){.sh_name = (Elf64_Word)name, .sh_offset = sizeof start, .sh_size = size};
    unsigned char *file = allocate(sizeof start + size, 1);
    memcpy(file, &start, sizeof start);
    memcpy(file + sizeof start, data, size);
    read_all((byte_span){file, sizeof start + size});
    free(file);
    return 0;
}
