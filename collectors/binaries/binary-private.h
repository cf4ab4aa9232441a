#pragma once

/* A key alone gives a Binary without a file. Identifying it gives one of its versions: a Binary
 * with the file that the key meant at that time. Versions with equal bytes share their contents. */

#include <uthash.h>

#include "collectors/binaries/errand.h"
#include "collectors/binaries/inspector.h"
#include "collectors/binaries/mapped-file.h"
#include "collectors/binaries/symbol-cache.h"
#include "common/u64map.h"

/* A file that has just been written may soon be written over or deleted. */
#define FRESH_TIME (10 * NSEC_PER_MINUTE)

typedef struct Contents {
    uint64_t serial;
    unsigned n_references;
    SymbolTable heading; /* with the build id that recordings store, and no symbols */
    SymbolCache symbols;
    unsigned hasty_look_ups; /* how many more are not left for the next batch */
    Attachment unwind;
} Contents;

typedef enum FileState {
    FILE_READABLE,
    FILE_UNREADABLE, /* not ELF, fatal to the inspector, or since overwritten */
    FILE_NOT_FOUND,  /* stands for every mapping of the key whose file could not be had */
} FileState;

typedef struct BinaryFile {
    Binary *origin; /* holds the key */
    Contents *contents;
    FileState state;

    ForeignFile file, debug; /* their handles may have been let go */
    BinaryUse uses[2];       /* the first and the latest, to find the file again */

    /* A mapping made between these times holds this version. */
    uint64_t from_wall, until_wall;

    BuildId own_build_id; /* as the file has it */
    bool contested;       /* other code has that too */
    char *debug_link;
    bool has_debug;
    FileDigest sketch, digest; /* the digest is zeros until it is needed */

    uint64_t used, asked; /* the set's clock when it was last let go of, and last inspected */
    uint64_t retry;       /* after a failure that may pass */

    Binary *next_version;
    Binary *prev, *next; /* in the set */
} BinaryFile;

struct Binary {
    BinarySet *set;
    uint64_t serial;
    unsigned n_references;
    bool installed;
    BinaryFile *identified; /* nullptr: the rest applies */

    Binary *versions; /* newest first */
    uint64_t looked;  /* when it was last asked whether it is installed */
    UT_hash_handle hh;
    struct {
        uint32_t major, minor;
        uint64_t inode, generation;
    } numbers;
    char path[]; /* hashed together with the numbers */
};

struct BinarySet {
    Binary *origins, *versions;
    uint64_t serial;
    uint64_t now; /* as of the last trim */
    uint64_t caches_cleared;

    Errands errands;
    size_t n_handles, handles_max;
    U64Map stalled_devices; /* to when they may be tried again */

    Inspector inspector;
    Binary *slots[INSPECTOR_SLOTS]; /* what it has open */
    uint64_t slot_turns[INSPECTOR_SLOTS], turn;

    U64Map claims; /* hashes of build ids, to the code that first had each */
    struct JitMaps *jit;
};

#define VERSIONS_FOREACH(version, set)                                                             \
    for (Binary * (version) = (set)->versions; (version); (version) = (version)->identified->next)

static inline int u64_compare(const void *a, const void *b) {
    return CMP(*(const uint64_t *)a, *(const uint64_t *)b);
}

static inline BinaryKey binary_key(const Binary *origin) {
    return (BinaryKey){origin->numbers.major, origin->numbers.minor, origin->numbers.inode,
                       origin->numbers.generation, origin->path};
}

/* binary-file.c */

int binary_find_file(Binary *origin, const BinaryUse *use, ForeignFile *ret);
void binary_close_file(BinarySet *set, ForeignFile *file);

/* Takes the file's handle. */
void binary_hold_file(Binary *version, ForeignFile *file);
void binary_release_file(Binary *version);

/* Whether the file that is held is still this version. */
bool binary_check_file(Binary *version);

/* Shows a new version's file to the inspector, and notes what it says. */
int binary_describe(Binary *version, const ForeignFile *file, SymbolTable *ret);
int binary_load_debug_file(Binary *version);
void binary_unload(Binary *version);
void binary_set_stop_inspector(BinarySet *set);

/* binary-contents.c */

/* Gives a new version its contents. `file` is nullptr if there is none. */
void binary_assign_contents(Binary *version, const ForeignFile *file);
void contents_unref(Contents *contents);

/* Fills the cache of the contents in for these offsets, as far as it can. Reorders them. */
void binary_look_up(Binary *version, uint64_t *offsets, size_t n);
