#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <utlist.h>

#include "collectors/binaries/binary-private.h"
#include "collectors/binaries/jit-maps.h"
#include "common/alloc.h"
#include "common/log.h"

#define DELETED " (deleted)"

/* Each may come with a second one, for its debug file. */
#define HANDLES_MAX 1024

/* Once nothing maps a file, holding it keeps its space taken and its file system mounted. What was
 * learned from it is worth keeping longer, for programs that run again and again. */
#define HOLD_TIME (4 * NSEC_PER_SEC)
#define REMEMBER_TIME (5 * NSEC_PER_MINUTE)
#define REMEMBERED_MAX 512

/* For how long an answer to binary_is_installed() stands. */
#define INSTALLED_TIME (5 * NSEC_PER_MINUTE)

/* Opening and indexing a file again costs as much as ten questions about it. */
#define INSPECTOR_IDLE_TIME (2 * NSEC_PER_MINUTE)

/* Otherwise every function that ever ran would stay. Small caches are not worth filling again. */
#define SYMBOL_CACHE_TIME (15 * NSEC_PER_MINUTE)
#define SYMBOL_CACHES_KEPT MIB

BinarySet *binary_set_new(void (*wait)(void *userdata), void *userdata) {
    BinarySet *set = NEW(BinarySet, 1);
    struct rlimit files = {};

    getrlimit(RLIMIT_NOFILE, &files);
    set->handles_max = MAX(MIN(files.rlim_cur / 8, HANDLES_MAX), 4);
    set->errands.waiter = set->inspector.waiter = (Waiter){wait, userdata};
    set->now = set->caches_cleared = clock_now();
    set->jit = jit_maps_new(&set->errands);
    return set;
}

static Binary *binary_new(BinarySet *set, size_t path_size) {
    Binary *binary = xcalloc(1, sizeof(Binary) + path_size);

    binary->set = set;
    binary->serial = ++set->serial;
    return binary;
}

Binary *binary_set_get(BinarySet *set, const BinaryKey *key) {
    struct {
        typeof(set->origins->numbers) numbers;
        char path[PATH_MAX];
    } wanted;
    size_t length = strlen(key->path) - (endswith(key->path, DELETED) ? strlen(DELETED) : 0);
    Binary *origin;

    length = MIN(length, sizeof(wanted.path));
    wanted.numbers = (typeof(wanted.numbers)){key->major, key->minor, key->inode, key->generation};
    memcpy(wanted.path, key->path, length);

    HASH_FIND(hh, set->origins, &wanted, sizeof(wanted.numbers) + length, origin);
    if (!origin) {
        origin = binary_new(set, length + 1);
        origin->numbers = wanted.numbers;
        memcpy(origin->path, key->path, length);
        HASH_ADD_KEYPTR(hh, set->origins, &origin->numbers, sizeof(wanted.numbers) + length,
                        origin);
    }
    return binary_ref(origin);
}

Binary *binary_ref(Binary *binary) {
    binary->n_references++;
    return binary;
}

void binary_unref(Binary *binary) {
    if (!binary || --binary->n_references > 0)
        return;

    if (binary->identified) {
        binary->identified->used = clock_now();
        return;
    }
    HASH_DEL(binary->set->origins, binary);
    free(binary);
}

static void version_free(Binary *version) {
    BinaryFile *binary = version->identified;

    binary_release_file(version);
    LL_DELETE2(binary->origin->versions, version, identified->next_version);
    DL_DELETE2(version->set->versions, version, identified->prev, identified->next);
    binary_unref(binary->origin);
    contents_unref(binary->contents);
    free(binary->debug_link);
    free(binary);
    free(version);
}

/* `file` is nullptr if it could not be found. */
static Binary *version_new(Binary *origin, const BinaryUse *use, ForeignFile *file) {
    Binary *version = binary_new(origin->set, 0);

    version->identified = NEW(BinaryFile, 1);
    *version->identified = (BinaryFile){
        .origin = binary_ref(origin),
        .file = FOREIGN_FILE_NONE,
        .debug = FOREIGN_FILE_NONE,
        .uses = {*use, *use},
        .from_wall = UINT64_MAX,
    };
    LL_PREPEND2(origin->versions, version, identified->next_version);
    DL_PREPEND2(origin->set->versions, version, identified->prev, identified->next);

    if (file)
        binary_hold_file(version, file);
    binary_assign_contents(version, file);
    if (version->identified->state == FILE_NOT_FOUND)
        binary_release_file(version);
    return version;
}

#define ORIGIN_FOREACH_VERSION(version, origin)                                                    \
    for (Binary * (version) = (origin)->versions; (version);                                       \
         (version) = (version)->identified->next_version)

/* Whether the key and the time alone tell that this is the version. On btrfs each snapshot has its
 * own file of one device and inode, and so has each layer of an overlay. */
static bool version_spans(const BinaryFile *binary, const BinaryUse *use) {
    uint32_t file_system = binary->file.file_system;

    return binary->state != FILE_NOT_FOUND && binary->from_wall <= use->mapped_wall &&
           use->mapped_wall <= binary->until_wall && file_system != BTRFS_SUPER_MAGIC &&
           !(file_system == OVERLAYFS_SUPER_MAGIC && use->scanned);
}

/* While a file is held its inode is not reused, and one look at it vouches for every mapping made
 * until then. */
static Binary *origin_find_held(Binary *origin, const BinaryUse *use) {
    ORIGIN_FOREACH_VERSION(version, origin) {
        const BinaryFile *binary = version->identified;

        if (binary->file.handle < 0)
            continue;
        if (use->mapped_wall > binary->until_wall)
            binary_check_file(version);
        if (version_spans(binary, use))
            return version;
    }
    return nullptr;
}

static Binary *origin_adopt_file(Binary *origin, const BinaryUse *use, ForeignFile *file) {
    ORIGIN_FOREACH_VERSION(version, origin) {
        const BinaryFile *binary = version->identified;

        if (binary->state != FILE_NOT_FOUND && binary->file.stamp.device == file->stamp.device &&
            binary->file.stamp.inode == file->stamp.inode &&
            file_stamp_unwritten(&binary->file.stamp, &file->stamp)) {
            binary_hold_file(version, file);
            return version;
        }
    }
    return version_new(origin, use, file);
}

static Binary *origin_do_without_file(Binary *origin, const BinaryUse *use) {
    Binary *unknown = nullptr;

    ORIGIN_FOREACH_VERSION(version, origin) {
        const BinaryFile *binary = version->identified;

        if (version_spans(binary, use))
            return version;
        if (binary->state == FILE_NOT_FOUND)
            unknown = version;
    }
    if (!unknown)
        log_debug("%s: cannot find the file that process %d mapped", origin->path, use->pid);
    return unknown ?: version_new(origin, use, nullptr);
}

static Binary *origin_identify(Binary *origin, const BinaryUse *use) {
    BinaryKey key = binary_key(origin);
    bool vdso = binary_key_is_vdso(&key), private = vdso && binary_use_is_compat(use);
    ForeignFile file = FOREIGN_FILE_NONE;

    Binary *version = private ? nullptr : origin_find_held(origin, use);
    if (version)
        return version;

    uint64_t now = clock_wall();
    if (binary_find_file(origin, use, &file) < 0)
        return origin_do_without_file(origin,
                                      private ? &(BinaryUse){.mapped_wall = UINT64_MAX} : use);

    version = origin_adopt_file(origin, use, &file);
    binary_close_file(origin->set, &file);

    BinaryFile *binary = version->identified;
    if (!private) {
        uint64_t from = vdso ? 0 : MIN(binary->file.stamp.changed_wall, use->mapped_wall);

        binary->from_wall = MIN(binary->from_wall, from);
        binary->until_wall = MAX(binary->until_wall, now);
    }
    binary->retry = 0;
    return version;
}

Binary *binary_identify(Binary *binary, const BinaryUse *use) {
    Binary *origin = binary->identified ? binary->identified->origin : binary;
    Binary *version = binary_ref(origin_identify(origin, use));

    version->identified->uses[1] = *use;
    version->identified->used = binary->set->now;
    binary_unref(binary);
    return version;
}

static bool key_is_installed(const BinaryKey *key) {
    FileStamp stamp;

    /* Without a disk behind it, even a cached file can make us wait for a server. */
    if (key->major == 0)
        return binary_key_is_vdso(key);
    return file_stamp_read_cached(key->path, &stamp) >= 0 && stamp.inode == key->inode &&
           stamp.device == makedev(key->major, key->minor) &&
           stamp.changed_wall + FRESH_TIME < clock_wall();
}

bool binary_is_installed(Binary *binary) {
    Binary *origin = binary->identified ? binary->identified->origin : binary;
    BinaryKey key = binary_key(origin);

    if (origin->looked == 0 || origin->looked + INSTALLED_TIME < origin->set->now) {
        origin->looked = origin->set->now;
        origin->installed = key_is_installed(&key);
    }
    return origin->installed;
}

uint64_t binary_serial(const Binary *binary) {
    return binary->serial;
}

const char *binary_path(const Binary *binary) {
    return binary->identified ? binary->identified->origin->path : binary->path;
}

static void set_trim_inspector(BinarySet *set) {
    bool busy = false;

    for (size_t i = 0; i < INSPECTOR_SLOTS; i++)
        busy |= set->slots[i] && set->slots[i]->identified->asked + INSPECTOR_IDLE_TIME > set->now;
    if (!busy)
        binary_set_stop_inspector(set);

    for (size_t i = 0; i < INSPECTOR_SLOTS; i++)
        if (set->slots[i] && set->slots[i]->identified->asked + INSPECTOR_IDLE_TIME <= set->now)
            binary_unload(set->slots[i]);
    inspector_reap(&set->inspector);
}

static void set_trim_caches(BinarySet *set) {
    size_t size = 0;

    if (set->now - set->caches_cleared <= SYMBOL_CACHE_TIME)
        return;
    set->caches_cleared = set->now;

    VERSIONS_FOREACH(version, set)
        size += symbol_cache_size(&version->identified->contents->symbols);
    if (size > SYMBOL_CACHES_KEPT)
        VERSIONS_FOREACH(version, set)
            symbol_cache_done(&version->identified->contents->symbols);
}

void binary_set_trim(BinarySet *set) {
    size_t n_remembered = 0;

    set->now = clock_now();
    set_trim_caches(set);
    set_trim_inspector(set);
    for (Binary *version = set->versions, *next; version; version = next) {
        BinaryFile *binary = version->identified;

        next = binary->next;
        if (version->n_references > 0 || binary->used + HOLD_TIME > set->now)
            continue;
        if (binary->used + REMEMBER_TIME < set->now || ++n_remembered > REMEMBERED_MAX)
            version_free(version);
        else
            binary_release_file(version);
    }
    jit_maps_trim(set->jit, set->now);
}

uint64_t binary_set_cpu_time(BinarySet *set) {
    return inspector_cpu_time(&set->inspector);
}

void binary_set_free(BinarySet *set) {
    if (!set)
        return;

    binary_set_stop_inspector(set);
    while (set->versions)
        version_free(set->versions);
    assert(!set->origins);

    jit_maps_free(set->jit);
    errands_done(&set->errands);
    inspector_done(&set->inspector);
    u64map_done(&set->stalled_devices);
    u64map_done(&set->claims);
    free(set);
}
