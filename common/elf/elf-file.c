#include "common/elf/elf-file.h"

#include <elfutils/libdwelf.h>
#include <endian.h>

#include "common/alloc.h"

BuildId elf_file_build_id(Elf *elf) {
    BuildId id = {};
    const void *bytes;

    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    if (size > 0) {
        id.size = MIN(size, BUILD_ID_MAX);
        memcpy(id.bytes, bytes, id.size);
    }
    return id;
}

int elf_file_describe(Elf *elf, SymbolTable *ret) {
    GElf_Ehdr header;
    GElf_Phdr load;

    if (!gelf_getehdr(elf, &header))
        return -ENOEXEC;

    *ret = (SymbolTable){
        .scope = SYMBOLS_BINARY,
        .build_id = elf_file_build_id(elf),
        .e_machine = header.e_machine,
        .elf64 = gelf_getclass(elf) == ELFCLASS64,
    };
    for (int i = 0; ret->n_segments < ELF_SEGMENTS_MAX && gelf_getphdr(elf, i, &load); i++)
        if (load.p_type == PT_LOAD && (load.p_flags & PF_X))
            *ARRAY_APPEND(ret->segments, ret->n_segments) =
                (Segment){load.p_offset, load.p_vaddr, load.p_filesz};
    return 0;
}

Elf_Scn *elf_file_section(Elf *elf, const char *name, GElf_Shdr *ret) {
    size_t names;

    if (elf_getshdrstrndx(elf, &names) < 0)
        return nullptr;
    for (Elf_Scn *section = nullptr; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, ret) && streq(elf_strptr(elf, names, ret->sh_name) ?: "", name))
            return section;
    return nullptr;
}

Elf_Scn *elf_file_section_of_type(Elf *elf, uint32_t type, GElf_Shdr *ret) {
    for (Elf_Scn *section = nullptr; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, ret) && ret->sh_type == type)
            return section;
    return nullptr;
}

Cursor elf_file_bytes(Elf *elf, uint64_t offset, uint64_t size) {
    size_t file_size;
    const uint8_t *file = (const uint8_t *)elf_rawfile(elf, &file_size);

    if (!file || file_size < EI_NIDENT || offset > file_size || size > file_size - offset)
        return (Cursor){.at = (const uint8_t *)""};
    return (Cursor){
        .at = file + offset,
        .left = size,
        .swap = (file[EI_DATA] == ELFDATA2MSB) != (BYTE_ORDER == BIG_ENDIAN),
    };
}

Cursor elf_file_bytes_at(Elf *elf, uint64_t address) {
    GElf_Phdr load;

    for (int i = 0; gelf_getphdr(elf, i, &load); i++) {
        uint64_t into = address - load.p_vaddr;

        if (load.p_type == PT_LOAD && into < load.p_filesz)
            return elf_file_bytes(elf, load.p_offset + into, load.p_filesz - into);
    }
    return elf_file_bytes(elf, 0, 0);
}

const Segment *segments_find(const Segment *segments, size_t n, uint64_t offset) {
    for (size_t i = 0; i < n; i++)
        if (offset - segments[i].offset < segments[i].size)
            return &segments[i];
    return nullptr;
}
