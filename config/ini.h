#pragma once

/* The syntax of a settings file, forgiving of how editors save it. */

#include "common/error.h"

/* Called with a nullptr key for the heading of a section, whose text is then the value. */
typedef int (*IniHandler)(void *userdata, unsigned line, const char *key, char *value,
                          Error *error);

/* `text` has a NUL after its `size` bytes, and is overwritten. Errors start with "PATH:LINE: ". */
int ini_parse(char *text, size_t size, const char *path, IniHandler handler, void *userdata,
              Error *error);
