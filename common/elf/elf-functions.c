#include "common/elf/elf-functions.h"

#include <lzma.h>

#include "common/alloc.h"

#define MINI_IMAGE_MAX (128 * MIB)
#define X86_PADDING 0xcc

static bool xz_unpack(Cursor packed, Buffer *into) {
    _cleanup_(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;

    lzma_ret result = lzma_stream_decoder(&stream, MINI_IMAGE_MAX, 0);
    stream.next_in = packed.at;
    stream.avail_in = packed.left;
    while (result == LZMA_OK && into->size < MINI_IMAGE_MAX) {
        stream.avail_out = 64 * KIB;
        stream.next_out = buffer_reserve(into, stream.avail_out);
        result = lzma_code(&stream, LZMA_FINISH);
        into->size = stream.total_out;
    }
    return result == LZMA_STREAM_END;
}

static Elf *functions_mini(ElfFunctions *functions) {
    Buffer *image = &functions->mini_image;
    GElf_Shdr header;

    if (!TAKE_VALUE(functions->unpacked, true) && functions->elf &&
        elf_file_section(functions->elf, ".gnu_debugdata", &header) &&
        xz_unpack(elf_file_bytes(functions->elf, header.sh_offset, header.sh_size), image))
        functions->mini = elf_memory((char *)image->data, image->size);
    return functions->mini;
}

static Elf *functions_source(ElfFunctions *functions, SymbolSource source) {
    if (source == SOURCE_MINI)
        return functions_mini(functions);
    return source == SOURCE_DEBUG ? functions->debug : functions->elf;
}

/* From the first table that has a symbol with a size. */
static ElfSymbol functions_find_symbol(ElfFunctions *functions, uint64_t address, Range *ret_part) {
    ElfSymbol best = {};

    for (SymbolSource source = 0; source < N_SOURCES && best.symbol.st_size == 0; source++) {
        ElfSymbols **table = &functions->tables[source];
        Elf *elf = functions_source(functions, source);

        if (!elf)
            continue;
        if (!*table)
            *table = elf_symbols_new(elf, source == SOURCE_DYNAMIC ? SHT_DYNSYM : SHT_SYMTAB);
        elf_symbols_find(*table, address, &best);
        if (best.symbol.st_size > 0 && ret_part)
            *ret_part = elf_symbols_own_part(*table, &best.symbol, address);
    }
    return best;
}

/* The table counts the padding too, where the byte before a signal's trampoline lies. */
static uint64_t go_function_size(Elf *elf, const GoFunction *function) {
    Cursor code = elf_file_bytes_at(elf, function->start);
    uint64_t size = function->end - function->start;
    GElf_Ehdr header;

    if (size <= code.left && gelf_getehdr(elf, &header) && header.e_machine == EM_X86_64)
        while (size > 0 && code.at[size - 1] == X86_PADDING)
            size--;
    return size;
}

static bool functions_find_in_go(ElfFunctions *functions, uint64_t address, ElfFunction *ret) {
    GoFunction found;

    if (!TAKE_VALUE(functions->go_opened, true))
        functions->go = go_table_open(functions->elf);
    if (!go_table_find(&functions->go, address, &found))
        return false;

    uint64_t size = go_function_size(functions->elf, &found);
    if (address - found.start >= size)
        return false;

    ret->start = found.start;
    ret->size = size;
    ret->name = found.name;
    return true;
}

/* Assembly can have several entry points under one rule for unwinding. */
static void functions_divide_extent(const ElfFunctions *functions, ElfFunction *function) {
    for (SymbolSource source = 0; source < N_SOURCES; source++) {
        GElf_Sym extent = {.st_value = function->start, .st_size = function->size};

        if (!functions->tables[source])
            continue;

        Range part = elf_symbols_own_part(functions->tables[source], &extent, function->address);
        function->start = part.start;
        function->size = part.end - part.start;
    }
}

/* An address in no symbol may yet be named: by the resolver behind a stub, or by a symbol without a
 * size, as assembly has, before it in its extent. */
static void functions_find_extent(ElfFunctions *functions, ElfFunction *function) {
    uint64_t resolver = 0;
    ElfSymbol namesake = {};

    if (elf_plt_find(functions->elf, function, &resolver)) {
        if (resolver)
            namesake = functions_find_symbol(functions, resolver, nullptr);
    } else if (elf_extent_find(functions->elf, function)) {
        functions_divide_extent(functions, function);
        namesake = functions_find_symbol(functions, function->start, nullptr);
    }

    /* A symbol that has a size, and ends before the address, is just a neighbour. */
    if (namesake.name && (function->stub || namesake.symbol.st_size == 0))
        function->name = namesake.name;
}

ElfFunction elf_functions_find(ElfFunctions *functions, uint64_t address) {
    Range part = {};
    ElfSymbol found = functions_find_symbol(functions, address, &part);
    ElfFunction function = {.address = address, .name = ""};

    if (range_has(part, address)) {
        function.start = part.start;
        function.size = part.end - part.start;
        function.name = found.name;
    } else if (functions->elf && !functions_find_in_go(functions, address, &function))
        functions_find_extent(functions, &function);
    return function;
}

void elf_function_put_name(const ElfFunction *function, Buffer *into) {
    buffer_put(into, function->name, strnlen(function->name, FUNCTION_NAME_MAX));
    buffer_put_string(into, function->stub && *function->name ? "@plt" : "");
}

void elf_functions_done(ElfFunctions *functions) {
    for (size_t i = 0; i < N_SOURCES; i++)
        elf_symbols_free(functions->tables[i]);
    elf_end(functions->mini);
    buffer_done(&functions->mini_image);
    *functions = (ElfFunctions){};
}
