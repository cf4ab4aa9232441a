#include "analysis/export/elf-stub.h"

#include <endian.h>

#include "common/elf/elf-file.h"

/* The sections of the code follow these, one for each segment. */
enum {
    SECTION_NOTE = 1,
    SECTION_SYMBOLS,
    SECTION_STRINGS,
    SECTION_CODE,
};

/* perf reads any class and byte order, so a stub has 64 bits and this machine's order. */
typedef struct Stub {
    Buffer *file;
    Buffer strings, sections;
} Stub;

static uint32_t stub_string(Stub *stub, const char *text) {
    uint32_t offset = stub->strings.size;

    buffer_put_string(&stub->strings, text);
    return offset;
}

/* The section's contents are what the file has gained since its offset. */
static void stub_end_section(Stub *stub, Elf64_Shdr section) {
    section.sh_size = stub->file->size - section.sh_offset;
    buffer_put(&stub->sections, &section, sizeof(section));
    buffer_put_zeros(stub->file, ALIGN_TO(stub->file->size, 8) - stub->file->size);
}

static void stub_put_segments(Stub *stub, const SymbolTable *table) {
    for (size_t i = 0; i < table->n_segments; i++) {
        const Segment *segment = &table->segments[i];
        Elf64_Phdr header = {
            .p_type = PT_LOAD,
            .p_flags = PF_R | PF_X,
            .p_offset = segment->offset,
            .p_vaddr = segment->address,
            .p_filesz = segment->size,
            .p_memsz = segment->size,
        };

        buffer_put(stub->file, &header, sizeof(header));
    }
}

static void stub_put_note(Stub *stub, const BuildId *id) {
    Elf64_Nhdr note = {sizeof(ELF_NOTE_GNU), id->size, NT_GNU_BUILD_ID};
    Elf64_Shdr section = {.sh_name = stub_string(stub, ".note.gnu.build-id"),
                          .sh_type = SHT_NOTE,
                          .sh_offset = stub->file->size,
                          .sh_addralign = 4};

    buffer_put(stub->file, &note, sizeof(note));
    buffer_put_string(stub->file, ELF_NOTE_GNU);
    buffer_put(stub->file, id->bytes, ALIGN_TO(id->size, 4));
    stub_end_section(stub, section);
}

static void stub_put_symbols(Stub *stub, const SymbolTable *table) {
    Elf64_Shdr section = {.sh_name = stub_string(stub, ".symtab"),
                          .sh_type = SHT_SYMTAB,
                          .sh_offset = stub->file->size,
                          .sh_link = SECTION_STRINGS,
                          .sh_info = 1,
                          .sh_addralign = 8,
                          .sh_entsize = sizeof(Elf64_Sym)};

    buffer_put_zeros(stub->file, sizeof(Elf64_Sym));
    for (size_t i = 0; i < table->n_symbols; i++) {
        const Symbol *symbol = &table->symbols[i];
        const Segment *segment = segments_find(table->segments, table->n_segments, symbol->start);
        if (!segment)
            continue;

        Elf64_Sym entry = {
            .st_name = stub_string(stub, symbol->name),
            .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
            .st_shndx = SECTION_CODE + (segment - table->segments),
            .st_value = symbol->start - segment->offset + segment->address,
            .st_size = symbol->size,
        };
        buffer_put(stub->file, &entry, sizeof(entry));
    }
    stub_end_section(stub, section);
}

static void stub_put_strings_and_code(Stub *stub, const SymbolTable *table) {
    uint32_t text = stub_string(stub, ".text");
    Elf64_Shdr strings = {.sh_name = stub_string(stub, ".strtab"),
                          .sh_type = SHT_STRTAB,
                          .sh_offset = stub->file->size};

    buffer_put(stub->file, stub->strings.data, stub->strings.size);
    stub_end_section(stub, strings);

    for (size_t i = 0; i < table->n_segments; i++) {
        Elf64_Shdr code = {.sh_name = text,
                           .sh_type = SHT_PROGBITS,
                           .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                           .sh_addr = table->segments[i].address,
                           .sh_offset = table->segments[i].offset,
                           .sh_size = table->segments[i].size};

        buffer_put(&stub->sections, &code, sizeof(code));
    }
}

void elf_stub_put(const SymbolTable *table, Buffer *into) {
    Stub stub = {.file = into};

    assert(into->size == 0);
    stub_string(&stub, "");
    buffer_put_zeros(&stub.sections, sizeof(Elf64_Shdr));
    buffer_put_zeros(into, sizeof(Elf64_Ehdr));
    stub_put_segments(&stub, table);
    stub_put_note(&stub, &table->build_id);
    stub_put_symbols(&stub, table);
    stub_put_strings_and_code(&stub, table);

    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                    BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = table->e_machine,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof(Elf64_Ehdr),
        .e_shoff = into->size,
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = table->n_segments,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTION_CODE + table->n_segments,
        .e_shstrndx = SECTION_STRINGS,
    };
    memcpy(into->data, &header, sizeof(header));
    buffer_put(into, stub.sections.data, stub.sections.size);
    buffer_done(&stub.strings);
    buffer_done(&stub.sections);
}
