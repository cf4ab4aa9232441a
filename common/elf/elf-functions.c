#include "common/elf/elf-functions.h"

#include <lzma.h>

#include "common/alloc.h"

#define MINI_IMAGE_MAX (128 * MIB)

typedef struct Table {
    Elf *elf;
    Elf_Data *data;
    size_t count, names;
    bool direct;           /* the data is an array of GElf_Sym */
    uint64_t address_mask; /* 32-bit Arm marks Thumb code in the lowest bit */
} Table;

/* An address that has no name yet, and the best symbol for it so far. */
typedef struct Search {
    uint64_t address;
    ElfFunction *function;
    GElf_Sym best;
    const char *name;
} Search;

static bool table_open(Elf *elf, uint32_t type, Table *ret) {
    GElf_Ehdr file;
    GElf_Shdr header;

    Elf_Scn *section = elf ? elf_file_section_of_type(elf, type, &header) : NULL;
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    if (!data || !data->d_buf || data->d_type != ELF_T_SYM || !gelf_getehdr(elf, &file))
        return false;

    *ret = (Table){
        .elf = elf,
        .data = data,
        .count = data->d_size / gelf_fsize(elf, ELF_T_SYM, 1, EV_CURRENT),
        .names = header.sh_link,
        .direct = gelf_getclass(elf) == ELFCLASS64,
        .address_mask = file.e_machine == EM_ARM ? ~UINT64_C(1) : UINT64_MAX,
    };
    return true;
}

static bool table_get_code(const Table *table, size_t i, GElf_Sym *ret) {
    if (table->direct)
        memcpy(ret, (const char *)table->data->d_buf + i * sizeof(*ret), sizeof(*ret));
    else if (!gelf_getsym(table->data, (int)i, ret))
        return false;

    int type = GELF_ST_TYPE(ret->st_info);
    ret->st_value &= table->address_mask;
    return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
           ret->st_shndx != SHN_UNDEF && ret->st_shndx != SHN_ABS;
}

static int binding_rank(const GElf_Sym *symbol) {
    int binding = GELF_ST_BIND(symbol->st_info);

    return binding == STB_GLOBAL ? 2 : binding != STB_WEAK;
}

/* The innermost symbol wins. Among aliases the choice is perf's, so that reports agree. */
static bool search_prefers(const Search *search, const GElf_Sym *symbol, const char *name) {
    const GElf_Sym *best = &search->best;

    return !search->name ||
           (CMP(symbol->st_size > 0, best->st_size > 0)
                ?: CMP(symbol->st_value, best->st_value)
                ?: CMP(binding_rank(symbol), binding_rank(best))
                ?: CMP(strspn(search->name, "_"), strspn(name, "_"))
                ?: CMP(strlen(name), strlen(search->name))) > 0;
}

static void search_offer(Search *search, const Table *table, const GElf_Sym *symbol) {
    const char *name = elf_strptr(table->elf, table->names, symbol->st_name);

    /* Arm and RISC-V mark the start of code and data with names such as "$x". */
    if (name && *name && !(*name == '$' && symbol->st_size == 0) &&
        search_prefers(search, symbol, name)) {
        search->best = *symbol;
        search->name = name;
    }
}

static void table_scan(const Table *table, Search *searches, size_t n) {
    for (size_t i = 0; i < table->count; i++) {
        GElf_Sym symbol;

        if (!table_get_code(table, i, &symbol))
            continue;

        /* A bisection without branches, which symbols in no order would mispredict. */
        Search *search = searches;
        for (size_t left = n; left > 1; left -= left / 2)
            search += search[left / 2 - 1].address < symbol.st_value ? left / 2 : 0;
        search += search->address < symbol.st_value;

        for (; search < searches + n && search->address - symbol.st_value < MAX(symbol.st_size, 1);
             search++)
            search_offer(search, table, &symbol);
    }
}

/* Returns how many still have no symbol with a size, and moves those to the front. */
static size_t searches_resolve(Search *searches, size_t n, Elf *elf, uint32_t type) {
    size_t left = 0;
    Table table;

    if (n == 0 || !table_open(elf, type, &table))
        return n;

    table_scan(&table, searches, n);
    for (size_t i = 0; i < n; i++) {
        ElfFunction *function = searches[i].function;

        function->start = searches[i].best.st_value;
        function->size = searches[i].best.st_size;
        function->name = searches[i].name ?: "";
        if (function->size == 0)
            searches[left++] = searches[i];
    }
    return left;
}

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

static int search_compare(const void *a, const void *b) {
    return CMP(((const Search *)a)->address, ((const Search *)b)->address);
}

static void functions_search(ElfFunctions *functions, Search *searches, size_t n) {
    n = searches_resolve(searches, n, functions->debug, SHT_SYMTAB);
    n = searches_resolve(searches, n, functions->elf, SHT_SYMTAB);
    n = searches_resolve(searches, n, functions->elf, SHT_DYNSYM);
    if (n > 0)
        searches_resolve(searches, n, functions_mini(functions), SHT_SYMTAB);
}

/* Returns the address whose symbol would name a function that no symbol covers, or 0. */
static uint64_t function_find_unnamed(Elf *elf, ElfFunction *function) {
    uint64_t resolver = 0;

    if (elf_plt_find(elf, function, &resolver))
        return resolver;
    return elf_extent_find(elf, function) ? function->start : 0;
}

static void functions_find_unnamed(ElfFunctions *functions, ElfFunction *wanted, size_t n,
                                   Search *searches) {
    _cleanup_free_ ElfFunction *namesakes = NEW(ElfFunction, n);
    size_t n_searches = 0;

    for (size_t i = 0; i < n; i++) {
        uint64_t address = wanted[i].size ? 0 : function_find_unnamed(functions->elf, &wanted[i]);
        if (!address)
            continue;

        namesakes[i] = (ElfFunction){.address = address, .name = ""};
        searches[n_searches++] = (Search){.address = address, .function = &namesakes[i]};
    }
    qsort(searches, n_searches, sizeof(*searches), search_compare);
    functions_search(functions, searches, n_searches);

    /* A symbol that has a size, and ends before the address, is just a neighbour. */
    for (size_t i = 0; i < n; i++)
        if (namesakes[i].name && (wanted[i].stub || namesakes[i].size == 0))
            wanted[i].name = namesakes[i].name;
}

void elf_functions_find(ElfFunctions *functions, ElfFunction *wanted, size_t n) {
    _cleanup_free_ Search *searches = NEW(Search, n);

    for (size_t i = 0; i < n; i++) {
        wanted[i].name = "";
        searches[i] = (Search){.address = wanted[i].address, .function = &wanted[i]};
    }
    functions_search(functions, searches, n);

    /* Only an extent can tell how far a symbol without a size reaches. */
    for (size_t i = 0; i < n; i++)
        if (wanted[i].size == 0)
            wanted[i].name = "";
    if (functions->elf)
        functions_find_unnamed(functions, wanted, n, searches);
}

void elf_function_put_name(const ElfFunction *function, Buffer *into) {
    buffer_put(into, function->name, strnlen(function->name, FUNCTION_NAME_MAX));
    buffer_put_string(into, function->stub && *function->name ? "@plt" : "");
}

void elf_functions_done(ElfFunctions *functions) {
    elf_end(functions->mini);
    buffer_done(&functions->mini_image);
    *functions = (ElfFunctions){0};
}
