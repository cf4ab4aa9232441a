#pragma once

/* Finds the files of a build id on the machine that reads a recording. Each file is checked for the
 * id, whatever its path promises. */

#include "common/elf/elf-file.h"

typedef struct BuildFinder BuildFinder;

/* Either may be nullptr, and they are never the same file. */
typedef struct BuildFiles {
    Elf *program; /* has the code */
    Elf *debug;   /* has a symbol table that the program lacks */
} BuildFiles;

/* Whether either has a full symbol table. */
bool build_has_names(const BuildFiles *build);

/* `folders` come before perf's cache and /usr/lib/debug, and may have any layout. */
BuildFinder *build_finder_new(char *const *folders);
void build_finder_free(BuildFinder *finder);

/* `path` is where the recorded host had the program, or nullptr. */
BuildFiles build_finder_find(BuildFinder *finder, const BuildId *id, const char *path,
                             bool need_program);

/* The copy of kallsyms in a build-id cache, or nullptr. */
char *build_finder_find_kallsyms(BuildFinder *finder, const BuildId *id);
