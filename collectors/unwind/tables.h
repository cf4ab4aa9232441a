#pragma once

/* Makes rows from the tables of an ELF file. The file is untrusted: this runs in the child. */

#include "collectors/binaries/inspection.h"
#include "collectors/unwind/row.h"

typedef struct UnwindTables UnwindTables;

/* Reads only headers. A file with no tables, or for another machine, gives frame-pointer rows. */
UnwindTables *unwind_tables_new(Elf *elf);
void unwind_tables_free(UnwindTables *tables);
DEFINE_CLEANUP(UnwindTables *, unwind_tables_free)

/* Appends the rows of the chunk at this offset in the file, a multiple of CHUNK_SIZE. */
void unwind_tables_put_chunk(UnwindTables *tables, uint64_t offset, Buffer *rows);

/* Answers INSPECT_UNWIND. The request is a chunk's offset, and the reply its rows. */
InspectionHandler unwind_tables_inspect;
