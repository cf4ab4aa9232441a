/* In a file of its own because libiberty declares allocators with the same names as ours. */

#include "analysis/demangle.h"

#include <libiberty/demangle.h>

char *demangle(const char *symbol) {
    /* Rust's older names are valid C++ names too, so it goes first. */
    return rust_demangle(symbol, DMGL_NO_OPTS) ?: cplus_demangle_v3(symbol, DMGL_NO_OPTS);
}
