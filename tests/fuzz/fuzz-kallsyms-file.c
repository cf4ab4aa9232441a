#include "analysis/symbol-search.h"

static const uint8_t *input;
static size_t input_size;

static FILE *open_input(const BuildId *kernel) {
    return fmemopen((void *)input, input_size, "r");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    SymbolSearch *search = symbol_search_new(nullptr, open_input);
    FoundFunction found;

    input = data;
    input_size = size;
    for (uint64_t offset = 0; offset < 0x400; offset += 0x40)
        if (symbol_search_kernel(search, &(BuildId){.size = 2}, "_text", offset, &found))
            assert(!strpbrk(found.name, "\n\t"));
    symbol_search_free(search);
    return 0;
}
