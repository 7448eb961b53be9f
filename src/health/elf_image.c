#include "elf_image.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

byte_span elf_map(const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return (byte_span){0};
    struct stat status;
    void *bytes = MAP_FAILED;
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode))
        bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return bytes == MAP_FAILED ? (byte_span){0} : (byte_span){bytes, (size_t)status.st_size};
}

void elf_unmap(byte_span image) {
    if (image.bytes)
        munmap((void *)image.bytes, image.size);
}

static byte_span part_of(byte_span whole, uint64_t offset, uint64_t size) {
    if (size == 0 || offset > whole.size || size > whole.size - offset)
        return (byte_span){0};
    return (byte_span){whole.bytes + offset, size};
}

static bool copy_out(byte_span whole, uint64_t offset, void *to, size_t size) {
    byte_span part = part_of(whole, offset, size);
    if (part.bytes)
        memcpy(to, part.bytes, size);
    return part.bytes != NULL;
}

byte_span elf_section(byte_span image, const char *name) {
    Elf64_Ehdr header;
    Elf64_Shdr section;
    if (!copy_out(image, 0, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return (byte_span){0};
    byte_span table = part_of(image, header.e_shoff, header.e_shnum * sizeof section);
    if (!copy_out(table, header.e_shstrndx * sizeof section, &section, sizeof section))
        return (byte_span){0};
    byte_span names = part_of(image, section.sh_offset, section.sh_size);
    for (size_t at = 0; copy_out(table, at, &section, sizeof section); at += sizeof section) {
        byte_span found = part_of(names, section.sh_name, strlen(name) + 1);
        if (found.bytes && memcmp(found.bytes, name, found.size) == 0)
            return part_of(image, section.sh_offset, section.sh_size);
    }
    return (byte_span){0};
}

void elf_build_id(byte_span image, char *id, size_t size) {
    byte_span note = elf_section(image, ".note.gnu.build-id");
    size_t length = 0;
    id[0] = '\0';
    for (size_t at = sizeof(Elf64_Nhdr) + sizeof "GNU"; at < note.size && length + 2 < size; at++)
        length += (size_t)snprintf(id + length, size - length, "%02x", note.bytes[at]);
}

void elf_number_after(byte_span image, const char *marker, char *number, size_t size) {
    byte_span left = elf_section(image, ".rodata");
    size_t length = 0;
    while (left.bytes && length == 0) {
        const unsigned char *found = memmem(left.bytes, left.size, marker, strlen(marker));
        if (!found)
            break;
        size_t passed = (size_t)(found - left.bytes) + strlen(marker);
        left = part_of(left, passed, left.size - passed);
        for (; length < left.size && length + 1 < size; length++) {
            unsigned char c = left.bytes[length];
            if (!(c >= '0' && c <= '9') && !(c == '.' && length > 0))
                break;
            number[length] = (char)c;
        }
    }
    number[length] = '\0';
}

/* The section holds containers, and each of them one entry for each architecture. */
typedef struct {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
} fatbin_container;

typedef struct {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t unused[3];
    uint32_t architecture;
    uint64_t name, flags;
} fatbin_entry;

static const uint32_t FATBIN_MAGIC = 0xba55ed50;
enum {
    FATBIN_PTX = 1,
    FATBIN_MACHINE_CODE = 2,
    FATBIN_THIS_CHIP_ONLY = 0x100000,
    MAX_ARCHITECTURES = 64,
};

static void add_entries(byte_span entries, text_list *architectures) {
    fatbin_entry entry;
    for (uint64_t at = 0; copy_out(entries, at, &entry, sizeof entry);
         at += entry.header_size + entry.size) {
        if (entry.header_size < sizeof entry || entry.size > entries.size)
            return;
        char name[32];
        SET_FIELD(name, "%s_%u%s", entry.kind == FATBIN_PTX ? "compute" : "sm", entry.architecture,
                  entry.flags & FATBIN_THIS_CHIP_ONLY ? "a" : "");
        if ((entry.kind == FATBIN_PTX || entry.kind == FATBIN_MACHINE_CODE) &&
            architectures->count < MAX_ARCHITECTURES && !text_list_has(architectures, name))
            text_list_add(architectures, "%s", name);
    }
}

void elf_architectures(byte_span image, text_list *architectures) {
    byte_span section = elf_section(image, ".nv_fatbin");
    fatbin_container container;
    for (uint64_t at = 0; copy_out(section, at, &container, sizeof container);) {
        if (container.magic == 0) {
            at += 8; /* padding */
            continue;
        }
        if (container.magic != FATBIN_MAGIC || container.header_size < sizeof container ||
            container.size > section.size)
            return;
        add_entries(part_of(section, at + container.header_size, container.size), architectures);
        at = (at + container.header_size + container.size + 7) / 8 * 8;
    }
}
