#include "analysis/namer.h"

#include <inttypes.h>

#include "analysis/demangle.h"
#include "common/alloc.h"

Namer *namer_new(SymbolSearch *search) {
    static const char *const fixed[] = {
        [TEXT_UNKNOWN] = "[unknown]", [TEXT_NONE] = "[none]",       [TEXT_RUNNING] = "running",
        [TEXT_SLEEPING] = "sleeping", [TEXT_RUNNABLE] = "runnable",
    };
    Namer *namer = NEW(Namer, 1);

    namer->search = search;
    for (size_t i = 0; i < ELEMENTSOF(fixed); i++)
        namer_add_text(namer, fixed[i]);
    namer_add_unnamed(namer, FUNCTION_USER, TEXT_UNKNOWN, TEXT_UNKNOWN);
    return namer;
}

void namer_free(Namer *namer) {
    if (!namer)
        return;
    interner_done(&namer->texts);
    interner_done(&namer->functions);
    u64map_done(&namer->demangled);
    free(namer);
}

TextId namer_add_text(Namer *namer, const char *text) {
    return text && *text ? interner_add_text(&namer->texts, text) : TEXT_NONE;
}

/* A version such as "@@GLIBC_2.17" goes: it differs by architecture, and only debug files have it
 * in the name. */
static char *plain_name(const char *symbol) {
    const char *suffix = strchrnul(symbol, '@');
    _cleanup_free_ char *mangled = xstrndup(symbol, suffix - symbol);
    _cleanup_free_ char *plain = demangle(mangled);

    return xasprintf("%s%s", plain ?: mangled, endswith(suffix, "@plt") ? "@plt" : "");
}

static TextId namer_add_symbol(Namer *namer, const char *symbol) {
    TextId spelled = namer_add_text(namer, symbol);

    if (!startswith(symbol, "_Z") && !startswith(symbol, "_R") && !strchr(symbol, '@'))
        return spelled;

    TextId plain = u64map_get(&namer->demangled, spelled);
    if (!plain) {
        _cleanup_free_ char *text = plain_name(symbol);

        plain = namer_add_text(namer, text) ?: spelled;
        u64map_put(&namer->demangled, spelled, plain);
    }
    return plain;
}

static FunctionId namer_add(Namer *namer, Function function) {
    return interner_add(&namer->functions, &function, sizeof(function));
}

FunctionId namer_add_function(Namer *namer, FunctionKind kind, TextId binary, const char *symbol) {
    /* A runtime's names are free text, in which '@' may be part of a path. */
    TextId name = kind == FUNCTION_JIT && strchr(symbol, '@') ? namer_add_text(namer, symbol)
                                                              : namer_add_symbol(namer, symbol);

    return namer_add(namer, (Function){name, binary, TEXT_NONE, kind, true});
}

FunctionId namer_add_offset(Namer *namer, FunctionKind kind, TextId binary, const BuildId *build_id,
                            uint64_t offset) {
    _cleanup_free_ char *text = xasprintf("%s+0x%" PRIx64, namer_text(namer, binary), offset);
    char hex[2 * BUILD_ID_MAX + 1];
    TextId name = namer_add_text(namer, text);
    TextId build = namer_add_text(namer, build_id_format(build_id, hex));

    return namer_add(namer, (Function){name, binary, build, kind, false});
}

FunctionId namer_add_unnamed(Namer *namer, FunctionKind kind, TextId binary, TextId name) {
    return namer_add(namer, (Function){name, binary, TEXT_NONE, kind, false});
}
