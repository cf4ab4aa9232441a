#include "common/elf/elf-symbols.h"

#include "common/alloc.h"

/* Symbols are hashed by the block of addresses that they start in, so one that covers an address
 * starts in its block or in the one before. Those larger than a block share an extra bucket. */
#define BLOCK_BITS 16
#define SYMBOLS_A_BUCKET 32

typedef struct Entry {
    uint32_t number;
    uint16_t start, last; /* the low bits of its address, and its size less one */
} Entry;

struct ElfSymbols {
    Elf *elf;
    Elf_Data *data;
    size_t count, names;
    bool direct;           /* the data is an array of GElf_Sym */
    uint64_t address_mask; /* 32-bit Arm marks Thumb code in the lowest bit */

    Entry *entries;
    uint32_t *bounds; /* of each bucket's entries */
    uint32_t n_buckets;
};

static bool symbols_get_code(const ElfSymbols *symbols, size_t number, GElf_Sym *ret) {
    if (symbols->direct)
        memcpy(ret, (const char *)symbols->data->d_buf + number * sizeof(*ret), sizeof(*ret));
    else if (!gelf_getsym(symbols->data, (int)number, ret))
        return false;

    int type = GELF_ST_TYPE(ret->st_info);
    ret->st_value &= symbols->address_mask;
    return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
           ret->st_shndx != SHN_UNDEF && ret->st_shndx != SHN_ABS;
}

static uint32_t bucket_at(const ElfSymbols *symbols, uint64_t address) {
    return (address >> BLOCK_BITS) & (symbols->n_buckets - 1);
}

static uint32_t bucket_of(const ElfSymbols *symbols, const GElf_Sym *symbol) {
    return symbol->st_size >> BLOCK_BITS ? symbols->n_buckets
                                         : bucket_at(symbols, symbol->st_value);
}

static Entry entry_of(size_t number, const GElf_Sym *symbol) {
    return (Entry){number, symbol->st_value, MIN(MAX(symbol->st_size, 1) - 1, UINT16_MAX)};
}

/* A counting sort, which keeps aliases in the table's order. */
static void symbols_index(ElfSymbols *symbols) {
    GElf_Sym symbol;

    for (symbols->n_buckets = 2; symbols->n_buckets < symbols->count / SYMBOLS_A_BUCKET;)
        symbols->n_buckets *= 2;

    uint32_t *bounds = symbols->bounds = NEW(uint32_t, symbols->n_buckets + 2);
    for (size_t i = 0; i < symbols->count; i++)
        if (symbols_get_code(symbols, i, &symbol))
            bounds[bucket_of(symbols, &symbol)]++;
    for (size_t i = 1; i < symbols->n_buckets + 2; i++)
        bounds[i] += bounds[i - 1];

    /* The file can have been written to since it was counted. */
    symbols->entries = NEW(Entry, bounds[symbols->n_buckets]);
    for (size_t i = symbols->count; i-- > 0;)
        if (symbols_get_code(symbols, i, &symbol) && bounds[bucket_of(symbols, &symbol)] > 0)
            symbols->entries[--bounds[bucket_of(symbols, &symbol)]] = entry_of(i, &symbol);
}

ElfSymbols *elf_symbols_new(Elf *elf, uint32_t type) {
    ElfSymbols *symbols = NEW(ElfSymbols, 1);
    GElf_Ehdr file;
    GElf_Shdr header;

    Elf_Scn *section = elf_file_section_of_type(elf, type, &header);
    Elf_Data *data = section ? elf_getdata(section, nullptr) : nullptr;
    if (data && data->d_buf && data->d_type == ELF_T_SYM && gelf_getehdr(elf, &file))
        *symbols = (ElfSymbols){
            .elf = elf,
            .data = data,
            .count = MIN(data->d_size / gelf_fsize(elf, ELF_T_SYM, 1, EV_CURRENT), INT32_MAX),
            .names = header.sh_link,
            .direct = gelf_getclass(elf) == ELFCLASS64,
            .address_mask = file.e_machine == EM_ARM ? ~UINT64_C(1) : UINT64_MAX,
        };
    symbols_index(symbols);
    return symbols;
}

void elf_symbols_free(ElfSymbols *symbols) {
    if (!symbols)
        return;
    free(symbols->entries);
    free(symbols->bounds);
    free(symbols);
}

static int binding_rank(const GElf_Sym *symbol) {
    int binding = GELF_ST_BIND(symbol->st_info);

    return binding == STB_GLOBAL ? 2 : binding != STB_WEAK;
}

/* The innermost symbol wins. Among aliases the choice is perf's, so that reports agree. */
static bool symbol_is_better(const ElfSymbol *a, const ElfSymbol *b) {
    return !b->name || (CMP(a->symbol.st_size > 0, b->symbol.st_size > 0)
                            ?: CMP(a->symbol.st_value, b->symbol.st_value)
                            ?: CMP(binding_rank(&a->symbol), binding_rank(&b->symbol))
                            ?: CMP(strspn(b->name, "_"), strspn(a->name, "_"))
                            ?: CMP(strlen(a->name), strlen(b->name))) > 0;
}

/* Arm and RISC-V mark the start of code and data with names such as "$x". */
static const char *symbols_name(const ElfSymbols *symbols, const GElf_Sym *symbol) {
    const char *name = elf_strptr(symbols->elf, symbols->names, symbol->st_name);

    return name && *name && (*name != '$' || symbol->st_size > 0) ? name : nullptr;
}

static void symbols_offer(const ElfSymbols *symbols, size_t number, uint64_t address,
                          ElfSymbol *best) {
    ElfSymbol found;

    if (!symbols_get_code(symbols, number, &found.symbol) || address < found.symbol.st_value ||
        address - found.symbol.st_value >= MAX(found.symbol.st_size, 1))
        return;

    found.name = symbols_name(symbols, &found.symbol);
    if (found.name && symbol_is_better(&found, best))
        *best = found;
}

void elf_symbols_find(const ElfSymbols *symbols, uint64_t address, ElfSymbol *best) {
    const uint32_t buckets[] = {
        symbols->n_buckets,
        bucket_at(symbols, address - (1 << BLOCK_BITS)),
        bucket_at(symbols, address),
    };

    for (size_t i = 0; i < ELEMENTSOF(buckets); i++)
        for (size_t at = symbols->bounds[buckets[i]]; at < symbols->bounds[buckets[i] + 1]; at++) {
            Entry entry = symbols->entries[at];

            if ((uint16_t)(address - entry.start) <= entry.last)
                symbols_offer(symbols, entry.number, address, best);
        }
}

static void symbols_exclude(const ElfSymbols *symbols, size_t number, const GElf_Sym *outer,
                            uint64_t address, Range *range) {
    GElf_Sym inner;

    if (!symbols_get_code(symbols, number, &inner) || inner.st_value < outer->st_value ||
        (inner.st_size == 0 && (outer->st_name || !symbols_name(symbols, &inner))))
        return;
    if (inner.st_value > address)
        range->end = MIN(range->end, inner.st_value);
    else if (inner.st_size <= address - inner.st_value)
        range->start = MAX(range->start, inner.st_value + inner.st_size);
}

Range elf_symbols_own_part(const ElfSymbols *symbols, const GElf_Sym *symbol, uint64_t address) {
    Range range = {symbol->st_value, symbol->st_value + MIN(symbol->st_size, ~symbol->st_value)};
    uint64_t n_blocks =
        MIN((range.end >> BLOCK_BITS) - (range.start >> BLOCK_BITS) + 1, symbols->n_buckets);

    for (uint64_t i = 0; i <= n_blocks; i++) {
        uint32_t bucket = i < n_blocks ? bucket_at(symbols, symbol->st_value + (i << BLOCK_BITS))
                                       : symbols->n_buckets;

        for (size_t at = symbols->bounds[bucket]; at < symbols->bounds[bucket + 1]; at++)
            if ((uint16_t)(symbols->entries[at].start - symbol->st_value) < symbol->st_size)
                symbols_exclude(symbols, symbols->entries[at].number, symbol, address, &range);
    }
    return range;
}
