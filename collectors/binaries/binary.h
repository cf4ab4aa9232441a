#pragma once

/* The files that processes execute. A binary is a file, not a path: it costs nothing until a sample
 * lands in it, and is then opened through the process that maps it. Single-threaded. */

#include <sys/types.h>

#include "common/perfdata/build-id.h"

typedef struct BinarySet BinarySet;
typedef struct Binary Binary;

/* How a mapping names its file. */
typedef struct BinaryKey {
    uint32_t major, minor;
    uint64_t inode;
    uint64_t generation; /* 0 from /proc, which does not tell */
    const char *path;    /* as the process saw it, perhaps ending in " (deleted)"; or "[vdso]" */
} BinaryKey;

/* Where a binary was seen. The process may be gone, and its pid reused. */
typedef struct BinaryUse {
    pid_t pid, tid;
    pid_t ancestors[4]; /* nearest first, ended by 0: one may still live in the same root */
    uint64_t start, end, offset;
    uint64_t mapped_wall; /* a file written after this is not what was mapped */
    bool scanned;         /* that is only when it was first seen */
    uint64_t began_wall;  /* its fork or latest exec, or 0 if that was not seen */
} BinaryUse;

/* `wait` is called every few milliseconds while a call below waits for a file or for the child that
 * parses it, so that the rings get emptied. It must not call back in. */
BinarySet *binary_set_new(void (*wait)(void *userdata), void *userdata);
void binary_set_free(BinarySet *set);
DEFINE_CLEANUP(BinarySet *, binary_set_free)

/* Lets go of what has not been used lately. Call it every few seconds. */
void binary_set_trim(BinarySet *set);

/* What the child that parses files has used, its predecessors included. */
uint64_t binary_set_cpu_time(BinarySet *set);

/* Returns a new reference. This runs for every mapping on the host, and makes no system call. */
Binary *binary_set_get(BinarySet *set, const BinaryKey *key);
Binary *binary_ref(Binary *binary);
void binary_unref(Binary *binary);

/* Call once for a mapping, at its first sample. Takes the reference and returns one to the binary
 * that the mapping really holds, which differs if the file was rewritten in place or its inode was
 * reused. One that cannot be opened gets a build id that no file has, and no names. */
Binary *binary_identify(Binary *binary, const BinaryUse *use);

/* Whether the file is likely to be found even after its process has gone: it has long been at its
 * path in our own root. Looks seldom, and never waits. */
bool binary_is_installed(Binary *binary);

/* Never reused while the set lives. */
uint64_t binary_serial(const Binary *binary);

/* Without " (deleted)". */
const char *binary_path(const Binary *binary);

/* Of an identified binary. */
const BuildId *binary_build_id(const Binary *binary);
