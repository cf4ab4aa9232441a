#pragma once

/* Names for the code that was sampled, as NOTE_SYMBOLS stores them. */

#include "common/perfdata/build-id.h"
#include "common/perfdata/notes.h"

typedef enum SymbolScope {
    SYMBOLS_BINARY, /* by build id and offset in the file; the vDSO too */
    SYMBOLS_KERNEL, /* by address and time: the kernel, modules, BPF programs */
    SYMBOLS_JIT,    /* by pid, address and time */
} SymbolScope;

typedef struct Symbol {
    uint64_t start, size;
    uint64_t since;     /* Kernel and JIT: holds from this time, except where a later one lies. */
    const char *name;   /* As the binary spells it; "" for a function known only by its extent. */
    const char *module; /* Kernel: the module or "bpf"; otherwise "". */
    uint64_t reach;     /* Set by the index: the greatest end of this and all earlier symbols. */
} Symbol;

/* An executable PT_LOAD, which turns file offsets into the addresses that debug files use. */
typedef struct Segment {
    uint64_t offset, address, size;
} Segment;

typedef struct SymbolTable {
    SymbolScope scope;
    BuildId build_id;
    uint32_t pid;
    uint16_t e_machine;
    bool elf64;
    Segment *segments;
    size_t n_segments;
    Symbol *symbols;
    size_t n_symbols;
} SymbolTable;

/* Frees the two arrays, but no names. */
void symbol_table_done(SymbolTable *table);

/* A table may come in several notes, each adding symbols. */
void symbol_table_put(Buffer *notes, const SymbolTable *table);

/* Every table of one file, merged, without repeats, and with its symbols sorted by start. */
typedef struct SymbolIndex SymbolIndex;

SymbolIndex *symbol_index_new(void);
void symbol_index_free(SymbolIndex *index);
DEFINE_CLEANUP(SymbolIndex *, symbol_index_free)

/* -EBADMSG for a damaged note, which adds nothing. */
int symbol_index_add(SymbolIndex *index, const Note *note);

/* Adds every NOTE_SYMBOLS among the notes. A damaged one costs only its own names. */
void symbol_index_add_notes(SymbolIndex *index, const Buffer *notes);
void symbol_index_put(SymbolIndex *index, Buffer *notes);

/* Tables and symbols stay valid until the next symbol_index_add(). nullptr if there is none. */
const SymbolTable *symbol_index_next(SymbolIndex *index, const SymbolTable *previous);
const SymbolTable *symbol_index_binary(SymbolIndex *index, const BuildId *build_id);
const SymbolTable *symbol_index_kernel(SymbolIndex *index);
const SymbolTable *symbol_index_jit(SymbolIndex *index, uint32_t pid);

/* In a JIT table, a symbol of no size at address 0 marks the start of a program, and ends all older
 * symbols. This is the latest such start up to `time`, or 0. */
uint64_t symbol_table_program_start(const SymbolTable *table, uint64_t time);

bool symbol_table_has_names(const SymbolTable *table);

/* The symbols of one binary never overlap, but for aliases. Where they do, two programs that were
 * recorded apart have the same build id, and either may be meant. */
bool symbol_table_contests(const SymbolTable *table, const Symbol *symbol);

/* Of the symbols that cover `at` at `time`, the latest and then the innermost. `table` may be
 * nullptr.
 */
const Symbol *symbol_table_find(const SymbolTable *table, uint64_t at, uint64_t time);
