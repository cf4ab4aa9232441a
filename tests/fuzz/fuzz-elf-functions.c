#include "common/alloc.h"
#include "common/elf/elf-functions.h"

#define N_SEARCHES 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_free_ char *image = xmemdup(data, size);
    _cleanup_(symbol_table_done) SymbolTable table = {};
    _cleanup_(buffer_done) Buffer names = {};

    elf_version(EV_CURRENT);
    _cleanup_(elf_endp) Elf *elf = elf_memory(image, size);
    _cleanup_(elf_functions_done) ElfFunctions functions = {.elf = elf};
    if (elf_file_describe(elf, &table) < 0 || table.n_segments == 0)
        return 0;

    const Segment *code = table.segments;
    for (size_t i = 0; i < N_SEARCHES; i++) {
        uint64_t address = code->address + code->size / N_SEARCHES * i;
        ElfFunction function = elf_functions_find(&functions, address);

        if (function.size > 0 && address - function.start >= function.size)
            abort();
        elf_function_put_name(&function, &names);
    }
    return 0;
}
