#pragma once

/* Plain facts about an ELF file, which may be malformed. Call elf_version() first. */

#include <gelf.h>

#include "common/cursor.h"
#include "common/perfdata/symbols.h"

#define ELF_SEGMENTS_MAX 64

DEFINE_CLEANUP(Elf *, elf_end)

/* Its size is 0 if there is none. A longer one is cut, as perf does. */
BuildId elf_file_build_id(Elf *elf);

/* A table with the build id, machine and executable segments, and no symbols. */
int elf_file_describe(Elf *elf, SymbolTable *ret);

/* nullptr if there is none. */
Elf_Scn *elf_file_section(Elf *elf, const char *name, GElf_Shdr *ret);
Elf_Scn *elf_file_section_of_type(Elf *elf, uint32_t type, GElf_Shdr *ret);

/* Reads in the file's byte order, and is empty if the file does not have those bytes. */
Cursor elf_file_bytes(Elf *elf, uint64_t offset, uint64_t size);

/* The same, from an address to the end of its segment. */
Cursor elf_file_bytes_at(Elf *elf, uint64_t address);

/* The segment that holds a file offset, or nullptr. */
const Segment *segments_find(const Segment *segments, size_t n, uint64_t offset);
