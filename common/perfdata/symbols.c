#include "common/perfdata/symbols.h"

#include <uthash.h>

#include "common/alloc.h"
#include "common/cursor.h"

typedef struct TableKey {
    uint32_t scope, pid;
    BuildId build_id;
} TableKey;

typedef struct IndexedTable {
    SymbolTable table; /* first; each name is an allocation, with the module behind it */
    size_t n_sorted;
    TableKey key;
    UT_hash_handle hh;
} IndexedTable;

struct SymbolIndex {
    IndexedTable *tables;
};

static void put_heading(Buffer *body, const SymbolTable *table) {
    buffer_put_varint(body, table->scope);
    buffer_put_varint(body, table->pid);
    buffer_put_varint(body, table->e_machine);
    buffer_put_varint(body, table->elf64);
    buffer_put_varint(body, table->build_id.size);
    buffer_put(body, table->build_id.bytes, table->build_id.size);

    buffer_put_varint(body, table->n_segments);
    for (size_t i = 0; i < table->n_segments; i++) {
        buffer_put_varint(body, table->segments[i].offset);
        buffer_put_varint(body, table->segments[i].address);
        buffer_put_varint(body, table->segments[i].size);
    }
}

static int take_heading(Cursor *cursor, SymbolTable *table) {
    uint64_t scope = cursor_varint(cursor);

    table->pid = cursor_varint(cursor);
    table->e_machine = cursor_varint(cursor);
    table->elf64 = cursor_varint(cursor);

    uint64_t id_size = cursor_varint(cursor);
    if (scope > SYMBOLS_JIT || id_size > BUILD_ID_MAX)
        return -EBADMSG;
    table->scope = scope;
    table->build_id.size = id_size;
    cursor_copy(cursor, table->build_id.bytes, id_size);

    for (uint64_t n = cursor_varint(cursor); n > 0 && !cursor->overrun; n--) {
        Segment *segment = ARRAY_APPEND(table->segments, table->n_segments);

        segment->offset = cursor_varint(cursor);
        segment->address = cursor_varint(cursor);
        segment->size = cursor_varint(cursor);
    }
    return cursor->overrun ? -EBADMSG : 0;
}

/* Starts are differences, which wrap around if the table is not sorted. */
static void put_symbols(Buffer *body, const SymbolTable *table) {
    uint64_t previous = 0;

    for (size_t i = 0; i < table->n_symbols; i++) {
        const Symbol *symbol = &table->symbols[i];

        buffer_put_varint(body, symbol->start - previous);
        buffer_put_varint(body, symbol->size);
        if (table->scope != SYMBOLS_BINARY)
            buffer_put_varint(body, symbol->since);
        buffer_put_string(body, symbol->name);
        if (table->scope == SYMBOLS_KERNEL)
            buffer_put_string(body, symbol->module ?: "");
        previous = symbol->start;
    }
}

/* The names lead into the note. */
static int take_symbols(Cursor *cursor, SymbolTable *table) {
    for (uint64_t start = 0; cursor->left > 0;) {
        Symbol *symbol = ARRAY_APPEND(table->symbols, table->n_symbols);

        start += cursor_varint(cursor);
        symbol->start = start;
        symbol->size = cursor_varint(cursor);
        symbol->since = table->scope != SYMBOLS_BINARY ? cursor_varint(cursor) : 0;
        symbol->name = cursor_string(cursor);
        symbol->module = table->scope == SYMBOLS_KERNEL ? cursor_string(cursor) : "";
        if (symbol->size > UINT64_MAX - start)
            return -EBADMSG;
    }
    return cursor->overrun ? -EBADMSG : 0;
}

void symbol_table_put(Buffer *notes, const SymbolTable *table) {
    _cleanup_(buffer_done) Buffer body = {};

    put_heading(&body, table);
    put_symbols(&body, table);
    note_put(notes, NOTE_SYMBOLS, 0, body.data, body.size);
}

void symbol_table_done(SymbolTable *table) {
    free(table->segments);
    free(table->symbols);
    *table = (SymbolTable){};
}

/* Of those with one start, the innermost comes last. */
static int symbol_compare(const void *left, const void *right) {
    const Symbol *a = left, *b = right;

    return CMP(a->start, b->start)     ?: CMP(b->size, a->size)
           ?: CMP(a->since, b->since)  ?: strcmp(a->name, b->name)
           ?: strcmp(a->module, b->module);
}

static const SymbolTable *table_sort(IndexedTable *indexed) {
    if (!indexed)
        return nullptr;

    SymbolTable *table = &indexed->table;
    if (indexed->n_sorted == table->n_symbols)
        return table;

    qsort(table->symbols, table->n_symbols, sizeof(Symbol), symbol_compare);

    size_t n = 0;
    uint64_t reach = 0;
    for (size_t i = 0; i < table->n_symbols; i++) {
        Symbol symbol = table->symbols[i];

        if (n > 0 && symbol_compare(&table->symbols[n - 1], &symbol) == 0) {
            free((char *)symbol.name);
            continue;
        }
        symbol.reach = reach = MAX(reach, symbol.start + symbol.size);
        table->symbols[n++] = symbol;
    }
    indexed->n_sorted = table->n_symbols = n;
    return table;
}

static void table_add(SymbolTable *table, const Symbol *symbol) {
    Symbol *copy = ARRAY_APPEND(table->symbols, table->n_symbols);
    char *text = NEW(char, strlen(symbol->name) + strlen(symbol->module) + 2);
    char *module = stpcpy(text, symbol->name) + 1;

    stpcpy(module, symbol->module);
    *copy = *symbol;
    copy->name = text;
    copy->module = module;
}

static void table_key_init(TableKey *key, const SymbolTable *table) {
    memset(key, 0, sizeof(*key));
    key->scope = table->scope;
    if (table->scope == SYMBOLS_BINARY)
        key->build_id = table->build_id;
    if (table->scope == SYMBOLS_JIT)
        key->pid = table->pid;
}

static IndexedTable *index_find(SymbolIndex *index, const SymbolTable *like) {
    IndexedTable *found;
    TableKey key;

    table_key_init(&key, like);
    HASH_FIND(hh, index->tables, &key, sizeof(key), found);
    return found;
}

SymbolIndex *symbol_index_new(void) {
    return NEW(SymbolIndex, 1);
}

void symbol_index_free(SymbolIndex *index) {
    if (!index)
        return;

    IndexedTable *indexed = index->tables;
    HASH_CLEAR(hh, index->tables);
    while (indexed) {
        for (size_t i = 0; i < indexed->table.n_symbols; i++)
            free((char *)indexed->table.symbols[i].name);
        symbol_table_done(&indexed->table);
        free(TAKE_VALUE(indexed, indexed->hh.next));
    }
    free(index);
}

int symbol_index_add(SymbolIndex *index, const Note *note) {
    _cleanup_(symbol_table_done) SymbolTable added = {};
    Cursor cursor = {.at = note->data, .left = note->size};

    if (take_heading(&cursor, &added) < 0 || take_symbols(&cursor, &added) < 0)
        return -EBADMSG;

    IndexedTable *indexed = index_find(index, &added);
    if (!indexed) {
        indexed = NEW(IndexedTable, 1);
        indexed->table = added;
        indexed->table.segments = TAKE_PTR(added.segments);
        indexed->table.symbols = nullptr;
        indexed->table.n_symbols = 0;
        table_key_init(&indexed->key, &added);
        HASH_ADD(hh, index->tables, key, sizeof(TableKey), indexed);
    }
    for (size_t i = 0; i < added.n_symbols; i++)
        table_add(&indexed->table, &added.symbols[i]);

    /* Windows mostly repeat each other, and a week of them must not pile up. */
    if (indexed->table.n_symbols > 2 * indexed->n_sorted + 1024)
        table_sort(indexed);
    return 0;
}

void symbol_index_add_notes(SymbolIndex *index, const Buffer *notes) {
    Note note;

    for (size_t offset = 0; note_next(notes, &offset, &note) > 0;)
        if (note.type == NOTE_SYMBOLS)
            symbol_index_add(index, &note);
}

void symbol_index_put(SymbolIndex *index, Buffer *notes) {
    for (const SymbolTable *table = nullptr; (table = symbol_index_next(index, table));)
        symbol_table_put(notes, table);
}

const SymbolTable *symbol_index_next(SymbolIndex *index, const SymbolTable *previous) {
    return table_sort(previous ? ((const IndexedTable *)previous)->hh.next : index->tables);
}

const SymbolTable *symbol_index_binary(SymbolIndex *index, const BuildId *build_id) {
    return table_sort(
        index_find(index, &(SymbolTable){.scope = SYMBOLS_BINARY, .build_id = *build_id}));
}

const SymbolTable *symbol_index_kernel(SymbolIndex *index) {
    return table_sort(index_find(index, &(SymbolTable){.scope = SYMBOLS_KERNEL}));
}

const SymbolTable *symbol_index_jit(SymbolIndex *index, uint32_t pid) {
    return table_sort(index_find(index, &(SymbolTable){.scope = SYMBOLS_JIT, .pid = pid}));
}

uint64_t symbol_table_program_start(const SymbolTable *table, uint64_t time) {
    uint64_t start = 0;

    for (size_t i = 0; i < table->n_symbols && table->symbols[i].start == 0; i++)
        if (table->symbols[i].size == 0 && table->symbols[i].since <= time)
            start = table->symbols[i].since;
    return start;
}

bool symbol_table_has_names(const SymbolTable *table) {
    for (size_t i = 0; i < table->n_symbols; i++)
        if (*table->symbols[i].name)
            return true;
    return false;
}

static bool symbols_are_rivals(const Symbol *a, const Symbol *b) {
    return a->start < b->start + b->size && b->start < a->start + a->size && *a->name && *b->name &&
           (a->start != b->start || a->size != b->size) && !streq(a->name, b->name);
}

bool symbol_table_contests(const SymbolTable *table, const Symbol *symbol) {
    const Symbol *other = symbol, *end = table->symbols + table->n_symbols;

    while (other > table->symbols && other[-1].reach > symbol->start)
        other--;
    for (; other < end && other->start < symbol->start + symbol->size; other++)
        if (symbols_are_rivals(symbol, other))
            return true;
    return false;
}

const Symbol *symbol_table_find(const SymbolTable *table, uint64_t at, uint64_t time) {
    size_t after = 0;
    const Symbol *best = nullptr;

    for (size_t end = table ? table->n_symbols : 0; after < end;) {
        size_t middle = after + (end - after) / 2;

        if (table->symbols[middle].start <= at)
            after = middle + 1;
        else
            end = middle;
    }

    for (size_t i = after; i-- > 0 && (i + 1 == after || table->symbols[i].reach > at);) {
        const Symbol *symbol = &table->symbols[i];

        if (at - symbol->start >= symbol->size || symbol->since > time)
            continue;
        if (table->scope == SYMBOLS_BINARY)
            return symbol_table_contests(table, symbol) ? nullptr : symbol;
        if (!best || symbol->since > best->since)
            best = symbol;
    }
    return best && best->since >= symbol_table_program_start(table, time) ? best : nullptr;
}
