#pragma once

/* Finds a process's /tmp/perf-PID.map, by the pid and root that the process itself sees. These may
 * hang, and belong in an errand. */

#include "collectors/binaries/binary.h"
#include "collectors/binaries/foreign-file.h"

/* Real, effective, saved and file system. */
#define PROCESS_UIDS 4

typedef struct JitFile {
    int directory; /* O_PATH, or -1 */
    pid_t inner_pid;
    uid_t owners[PROCESS_UIDS];
    uint64_t born_wall; /* a map last written before this is an earlier program's */
    ForeignFile file;
} JitFile;

#define JIT_FILE_NONE ((JitFile){.directory = -1, .file = FOREIGN_FILE_NONE})

void jit_file_close(JitFile *map);

/* Gives the file a reader and a fresh stamp. Returns 1 if it is another file than last time. */
int jit_file_open(JitFile *map, const BinaryUse *use);
