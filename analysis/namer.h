#pragma once

/* The names that all files of one analysis share, each with a small number. A function is the same
 * on every host and in every build, so memory follows the distinct names and not the files. */

#include "analysis/interner.h"
#include "common/perfdata/build-id.h"

typedef struct SymbolSearch SymbolSearch;

typedef uint32_t TextId;
typedef uint32_t FunctionId;

/* The texts that every namer starts with. */
enum {
    TEXT_UNKNOWN,
    TEXT_NONE,
    TEXT_RUNNING,
    TEXT_SLEEPING,
    TEXT_RUNNABLE,
};

/* An address in no mapping. */
#define FUNCTION_UNKNOWN 0

typedef enum FunctionKind {
    FUNCTION_USER,
    FUNCTION_KERNEL,
    FUNCTION_JIT,
    FUNCTION_MARK, /* not code: a process at the root of a stack, or a wait at its leaf */
} FunctionKind;

/* Compared as memory, so it has no padding. */
typedef struct Function {
    TextId name;
    TextId binary;   /* without its folder */
    TextId build_id; /* TEXT_NONE unless the name is an offset, which holds for one build only */
    uint16_t kind;
    uint16_t named;
} Function;

typedef struct Namer {
    Interner texts;
    Interner functions;
    U64Map demangled;
    SymbolSearch *search;
    bool lacked_build_id; /* and has said so */
} Namer;

/* Borrows `search`. With nullptr, names come from the recordings alone. */
Namer *namer_new(SymbolSearch *search);
void namer_free(Namer *namer);
DEFINE_CLEANUP(Namer *, namer_free)

/* nullptr and "" give TEXT_NONE. */
TextId namer_add_text(Namer *namer, const char *text);

/* `symbol` may be mangled. */
FunctionId namer_add_function(Namer *namer, FunctionKind kind, TextId binary, const char *symbol);

/* "BINARY+0xOFFSET". */
FunctionId namer_add_offset(Namer *namer, FunctionKind kind, TextId binary, const BuildId *build_id,
                            uint64_t offset);

/* Code of which only the place is known, or a mark. */
FunctionId namer_add_unnamed(Namer *namer, FunctionKind kind, TextId binary, TextId name);

static inline const char *namer_text(const Namer *namer, TextId id) {
    return interner_get(&namer->texts, id);
}

static inline const Function *namer_function(const Namer *namer, FunctionId id) {
    return interner_get(&namer->functions, id);
}

static inline const char *namer_function_name(const Namer *namer, FunctionId id) {
    return namer_text(namer, namer_function(namer, id)->name);
}
