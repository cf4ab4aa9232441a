#pragma once

/* Finds the file behind a mapping, and its debug files. Both may hang, and belong in an errand. */

#include "collectors/binaries/binary.h"
#include "collectors/binaries/foreign-file.h"

#define DEBUG_FILES_MAX 5

static inline bool binary_key_is_vdso(const BinaryKey *key) {
    return streq(key->path, "[vdso]");
}

/* A 32-bit process of a 64-bit kernel has another vDSO than ours. */
static inline bool binary_use_is_compat(const BinaryUse *use) {
    return sizeof(void *) == 8 && use->end <= 4 * GIB;
}

/* Succeeds, with a reader, only if the file is provably what was mapped. */
int mapped_file_find(const BinaryKey *key, const BinaryUse *use, ForeignFile *ret);

/* Returns how many of the usual places hold a file, likeliest first, each with a reader. The id and
 * the link may be empty. */
size_t debug_files_find(const char *path, const BinaryUse *use, const BuildId *id, const char *link,
                        ForeignFile ret[static DEBUG_FILES_MAX]);
