#include "common/elf/elf-functions.h"

#include <lzma.h>

#include "common/alloc.h"
#include "common/elf/go-table.h"
#include "common/u64map.h"

#define MINI_IMAGE_MAX (128 * MIB)
#define GUIDE_SIZE 2048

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

typedef struct Scan {
    Search *searches; /* ascending */
    size_t n;
    U64Map sizeless; /* the addresses of the symbols seen that have no size */
} Scan;

/* Leads from an address to the first search at or above it in a step or two. A bisection for each
 * symbol would be most of the cost. */
typedef struct Guide {
    uint64_t base;
    unsigned shift;
    uint32_t first[GUIDE_SIZE];
} Guide;

static bool table_open(Elf *elf, uint32_t type, Table *ret) {
    GElf_Ehdr file;
    GElf_Shdr header;

    Elf_Scn *section = elf ? elf_file_section_of_type(elf, type, &header) : nullptr;
    Elf_Data *data = section ? elf_getdata(section, nullptr) : nullptr;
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

static void guide_init(Guide *guide, const Scan *scan) {
    guide->base = scan->searches[0].address;
    for (guide->shift = 0;
         (scan->searches[scan->n - 1].address - guide->base) >> guide->shift >= GUIDE_SIZE;)
        guide->shift++;

    for (size_t i = 0, at = 0; i < GUIDE_SIZE; i++) {
        while (at < scan->n && (scan->searches[at].address - guide->base) >> guide->shift < i)
            at++;
        guide->first[i] = at;
    }
}

static size_t guide_find(const Guide *guide, const Scan *scan, uint64_t address) {
    uint64_t step = (MAX(address, guide->base) - guide->base) >> guide->shift;
    size_t at = guide->first[MIN(step, GUIDE_SIZE - 1)];

    while (at < scan->n && scan->searches[at].address < address)
        at++;
    return at;
}

static bool scan_covers(const Scan *scan, size_t at, const GElf_Sym *symbol) {
    return at < scan->n && scan->searches[at].address - symbol->st_value < MAX(symbol->st_size, 1);
}

static void scan_offer(Scan *scan, size_t at, const Table *table, const GElf_Sym *symbol) {
    const char *name = elf_strptr(table->elf, table->names, symbol->st_name);

    /* Arm and RISC-V mark the start of code and data with names such as "$x". */
    if (!name || !*name || (*name == '$' && symbol->st_size == 0))
        return;
    for (; scan_covers(scan, at, symbol); at++)
        if (search_prefers(&scan->searches[at], symbol, name)) {
            scan->searches[at].best = *symbol;
            scan->searches[at].name = name;
        }
}

static void scan_symbols(Scan *scan, const Table *table) {
    Guide guide;

    guide_init(&guide, scan);
    for (size_t i = 0; i < table->count; i++) {
        GElf_Sym symbol;

        if (!table_get_code(table, i, &symbol))
            continue;
        if (symbol.st_size == 0)
            u64map_put(&scan->sizeless, symbol.st_value, true);

        size_t at = guide_find(&guide, scan, symbol.st_value);
        if (scan_covers(scan, at, &symbol))
            scan_offer(scan, at, table, &symbol);
    }
}

/* Keeps the searches that still have no symbol with a size. */
static void scan_table(Scan *scan, Elf *elf, uint32_t type) {
    size_t n_left = 0;
    Table table;

    if (scan->n == 0 || !table_open(elf, type, &table))
        return;

    scan_symbols(scan, &table);
    for (const Search *search = scan->searches; search < scan->searches + scan->n; search++) {
        search->function->start = search->best.st_value;
        search->function->size = search->best.st_size;
        search->function->name = search->name ?: "";
        if (search->best.st_size == 0)
            scan->searches[n_left++] = *search;
    }
    scan->n = n_left;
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

static void functions_scan(ElfFunctions *functions, Scan *scan) {
    scan_table(scan, functions->debug, SHT_SYMTAB);
    scan_table(scan, functions->elf, SHT_SYMTAB);
    scan_table(scan, functions->elf, SHT_DYNSYM);
    if (scan->n > 0)
        scan_table(scan, functions_mini(functions), SHT_SYMTAB);
}

/* For an address in no symbol. Returns the address of one that may name it all the same, or 0: the
 * resolver behind a stub, or a symbol without a size, as assembly has, at the start of its extent.
 */
static uint64_t function_find_extent(Elf *elf, const Scan *scan, ElfFunction *function) {
    uint64_t resolver = 0;

    if (elf_plt_find(elf, function, &resolver))
        return resolver;
    if (elf_extent_find(elf, function) && u64map_get(&scan->sizeless, function->start))
        return function->start;
    return 0;
}

static void functions_find_extents(ElfFunctions *functions, ElfFunction *wanted, size_t n,
                                   Scan *scan) {
    _cleanup_free_ ElfFunction *namesakes = NEW(ElfFunction, n);

    scan->n = 0;
    for (size_t i = 0; i < n; i++) {
        uint64_t address =
            wanted[i].size ? 0 : function_find_extent(functions->elf, scan, &wanted[i]);

        if (address)
            scan->searches[scan->n++] = (Search){.address = address, .function = &namesakes[i]};
    }
    qsort(scan->searches, scan->n, sizeof(Search), search_compare);
    functions_scan(functions, scan);

    /* A symbol that has a size, and ends before the address, is just a neighbour. */
    for (size_t i = 0; i < n; i++)
        if (namesakes[i].name && (wanted[i].stub || namesakes[i].size == 0))
            wanted[i].name = namesakes[i].name;
}

static void functions_find_in_go(Elf *elf, ElfFunction *wanted, size_t n) {
    GoTable go = go_table_open(elf);
    GoFunction found;

    for (ElfFunction *function = wanted; function < wanted + n; function++)
        if (function->size == 0 && go_table_find(&go, function->address, &found)) {
            function->start = found.start;
            function->size = found.end - found.start;
            function->name = found.name;
        }
}

void elf_functions_find(ElfFunctions *functions, ElfFunction *wanted, size_t n) {
    Scan scan = {.searches = NEW(Search, n), .n = n};

    for (size_t i = 0; i < n; i++)
        scan.searches[i] = (Search){.address = wanted[i].address, .function = &wanted[i]};
    qsort(scan.searches, n, sizeof(Search), search_compare);
    functions_scan(functions, &scan);

    for (size_t i = 0; i < n; i++)
        if (wanted[i].size == 0)
            wanted[i].name = "";
    if (functions->elf && scan.n > 0) {
        functions_find_in_go(functions->elf, wanted, n);
        functions_find_extents(functions, wanted, n, &scan);
    }
    free(scan.searches);
    u64map_done(&scan.sizeless);
}

void elf_function_put_name(const ElfFunction *function, Buffer *into) {
    buffer_put(into, function->name, strnlen(function->name, FUNCTION_NAME_MAX));
    buffer_put_string(into, function->stub && *function->name ? "@plt" : "");
}

void elf_functions_done(ElfFunctions *functions) {
    elf_end(functions->mini);
    buffer_done(&functions->mini_image);
    *functions = (ElfFunctions){};
}
