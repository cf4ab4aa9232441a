#include "common/alloc.h"
#include "common/elf/elf-functions.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_free_ char *image = xmemdup(data, size);
    _cleanup_(symbol_table_done) SymbolTable table = {};
    _cleanup_(buffer_done) Buffer names = {};
    ElfFunction wanted[32] = {};

    elf_version(EV_CURRENT);
    _cleanup_(elf_endp) Elf *elf = elf_memory(image, size);
    _cleanup_(elf_functions_done) ElfFunctions functions = {.elf = elf};
    if (elf_file_describe(elf, &table) < 0 || table.n_segments == 0)
        return 0;

    const Segment *code = table.segments;
    for (size_t i = 0; i < ELEMENTSOF(wanted); i++)
        wanted[i].address = code->address + code->size / ELEMENTSOF(wanted) * i;
    elf_functions_find(&functions, wanted, ELEMENTSOF(wanted));

    for (size_t i = 0; i < ELEMENTSOF(wanted); i++) {
        if (wanted[i].size > 0 && wanted[i].address - wanted[i].start >= wanted[i].size)
            abort();
        elf_function_put_name(&wanted[i], &names);
    }
    return 0;
}
