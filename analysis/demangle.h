#pragma once

/* The C++ or Rust name without parameters or hash, so that it is short and lasts from build to
 * build. nullptr if the symbol is neither. */
char *demangle(const char *symbol);
