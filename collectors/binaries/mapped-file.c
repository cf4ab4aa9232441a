#include "collectors/binaries/mapped-file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/sysroot.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define VDSO_SIZE_MAX MIB

#define PROBE_COUNT 16
#define PROBE_SIZE 256
#define PROBE_BREAKPOINT_BYTES 8

/* No sample waits this long to be looked at. */
#define SETTLED_AFTER (10 * NSEC_PER_SEC)

typedef enum Route {
    BY_PATH,
    BY_PROCESS, /* which has the file mapped at this moment */
} Route;

typedef struct Hunt {
    const BinaryKey *key;
    const BinaryUse *use;
    ForeignFile *found;
} Hunt;

/* A mapping names the device of the whole file system, where stat() gives that of a btrfs
 * subvolume; on overlayfs either may name a layer, and stat() may number the layers in the inode's
 * top bits. */
static bool inode_matches(const Hunt *hunt, const ForeignFile *file) {
    const BinaryKey *key = hunt->key;

    if (file->file_system == OVERLAYFS_SUPER_MAGIC)
        return (uint32_t)file->stamp.inode == (uint32_t)key->inode;
    if (file->file_system == BTRFS_SUPER_MAGIC)
        return file->stamp.inode == key->inode && key->major == 0;
    return file->stamp.inode == key->inode && file->stamp.device == makedev(key->major, key->minor);
}

static int memory_open(const BinaryUse *use) {
    return sysroot_open(O_RDONLY, "/proc/%d/mem", use->tid ?: use->pid);
}

/* Compares samples of the mapped code with the file, as far as both can be read. */
static bool memory_differs(const BinaryUse *use, const ForeignFile *file) {
    _cleanup_close_ int memory = memory_open(use);
    uint64_t size = MIN(use->end - use->start, 4 * GIB);
    size_t n_differing = 0;

    for (uint64_t at = 0; memory >= 0 && at < size; at += MAX(size / PROBE_COUNT, PROBE_SIZE)) {
        uint8_t mapped[PROBE_SIZE], stored[PROBE_SIZE];
        ssize_t n_mapped = pread(memory, mapped, PROBE_SIZE, (off_t)(use->start + at));
        ssize_t n_stored = pread(file->reader, stored, PROBE_SIZE, (off_t)(use->offset + at));

        for (ssize_t i = 0; i < MIN(n_mapped, n_stored); i++)
            n_differing += mapped[i] != stored[i];
    }
    return n_differing > PROBE_BREAKPOINT_BYTES;
}

static bool generation_matches(const Hunt *hunt, const ForeignFile *file) {
    union {
        uint32_t value;
        long as_declared;
    } generation = {};

    return hunt->key->generation == 0 || file->file_system == FUSE_SUPER_MAGIC ||
           ioctl(file->reader, FS_IOC_GETVERSION, &generation) < 0 ||
           generation.value == hunt->key->generation;
}

/* A time in the future was not set by this clock since then. */
static bool happened_since(uint64_t time, uint64_t since) {
    return time > since && time <= clock_wall() + NSEC_PER_SEC;
}

static bool was_renamed(const Hunt *hunt, const ForeignFile *file) {
    _cleanup_free_ char *link = xasprintf("/proc/self/fd/%d", file->handle);
    char path[PATH_MAX] = "";

    return readlink(link, path, sizeof(path) - 1) > 0 && !endswith(path, hunt->key->path);
}

/* `cp -p` rewrites a file and puts its write time back, so only the change time proves anything.
 * That also rules out a later file with the same inode number. But deleting and renaming move it
 * too, and those must not cost a running program its names. */
static bool contents_match(const Hunt *hunt, const ForeignFile *file, Route route) {
    const FileStamp *stamp = &file->stamp;

    if (!happened_since(stamp->changed_wall, hunt->use->mapped_wall))
        return true;
    if (route == BY_PATH || happened_since(stamp->written_wall, hunt->use->mapped_wall))
        return false;
    return stamp->n_links != 1 || stamp->changed_wall + SETTLED_AFTER < clock_wall() ||
           was_renamed(hunt, file);
}

/* Takes over the result of an open, failed or not.
 *
 * Writing to a file of an overlay's lower layer makes a copy, which takes over its path and its
 * inode number while running programs keep the original. Before Linux 6.8, a mapping of that copy
 * gives away its true inode number instead. */
static bool hunt_try(const Hunt *hunt, int opened, Route route) {
    _cleanup_(foreign_file_close) ForeignFile file = FOREIGN_FILE_NONE;

    if (foreign_file_adopt(opened, &file) < 0)
        return false;

    bool overlay = file.file_system == OVERLAYFS_SUPER_MAGIC, same = inode_matches(hunt, &file);
    if (!same && !(overlay && route == BY_PROCESS && !was_renamed(hunt, &file)))
        return false;
    if (!contents_match(hunt, &file, same ? route : BY_PATH) ||
        foreign_file_open_reader(&file) < 0 || !generation_matches(hunt, &file))
        return false;
    if (overlay && hunt->use->scanned && memory_differs(hunt->use, &file))
        return false;

    *hunt->found = TAKE_VALUE(file, FOREIGN_FILE_NONE);
    return true;
}

static bool hunt_mapping(const Hunt *hunt, pid_t task, uint64_t start, uint64_t end) {
    return hunt_try(
        hunt, sysroot_open(O_PATH, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, task, start, end),
        BY_PROCESS);
}

/* The kernel splits and merges mappings without telling. */
static bool hunt_reshaped_mapping(const Hunt *hunt, pid_t task) {
    _cleanup_(closedirp) DIR *directory = nullptr;

    if (sysroot_opendir(&directory, "/proc/%d/map_files", task) < 0)
        return false;
    for (struct dirent *entry; (entry = readdir(directory));) {
        char *rest;
        uint64_t start = strtoull(entry->d_name, &rest, 16);
        uint64_t end = *rest == '-' ? strtoull(rest + 1, nullptr, 16) : 0;

        if (start < hunt->use->end && end > hunt->use->start)
            return hunt_mapping(hunt, task, start, end);
    }
    return false;
}

static bool hunt_in_root(const Hunt *hunt, pid_t pid) {
    _cleanup_close_ int root = root_open(pid);

    return root >= 0 && hunt_try(hunt, root_open_path(root, hunt->key->path, 0), BY_PATH);
}

/* Any thread will do, and the main one shows nothing once it has exited. */
static bool hunt_in_task(const Hunt *hunt, pid_t task) {
    if (!sysroot_exists("/proc/%d", task))
        return false;
    return hunt_mapping(hunt, task, hunt->use->start, hunt->use->end) || hunt_in_root(hunt, task) ||
           hunt_try(hunt, sysroot_open(O_PATH, "/proc/%d/exe", task), BY_PROCESS) ||
           hunt_reshaped_mapping(hunt, task);
}

static int vdso_read(const BinaryUse *use, Buffer *image) {
    if (!binary_use_is_compat(use)) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        const ElfW(Ehdr) *ours = (const void *)getauxval(AT_SYSINFO_EHDR);
        if (!ours)
            return -ENOENT;

        buffer_put(image, ours, ours->e_shoff + (size_t)ours->e_shnum * ours->e_shentsize);
        return 0;
    }

    _cleanup_close_ int memory = memory_open(use);
    size_t size = MIN(use->end - use->start, VDSO_SIZE_MAX);
    if (memory < 0)
        return memory;
    return pread(memory, buffer_extend(image, size), size, (off_t)use->start) == (ssize_t)size
               ? 0
               : -EIO;
}

static int vdso_find(const BinaryUse *use, ForeignFile *ret) {
    _cleanup_(buffer_done) Buffer image = {};
    _cleanup_close_ int copy = memfd_create("vdso", MFD_CLOEXEC);

    int r = copy < 0 ? negative_errno() : vdso_read(use, &image);
    if (r >= 0)
        r = io_write_all(copy, image.data, image.size);
    if (r >= 0)
        r = foreign_file_adopt(TAKE_FD(copy), ret);
    return r < 0 ? r : foreign_file_open_reader(ret);
}

int mapped_file_find(const BinaryKey *key, const BinaryUse *use, ForeignFile *ret) {
    Hunt hunt = {key, use, ret};

    if (binary_key_is_vdso(key))
        return vdso_find(use, ret);
    if ((use->tid && use->tid != use->pid && hunt_in_task(&hunt, use->tid)) ||
        hunt_in_task(&hunt, use->pid))
        return 0;
    for (size_t i = 0; i < ELEMENTSOF(use->ancestors) && use->ancestors[i]; i++)
        if (hunt_in_root(&hunt, use->ancestors[i]))
            return 0;

    /* A service sees less of the host's files than init does. */
    return hunt_in_root(&hunt, 0) || hunt_in_root(&hunt, 1) ? 0 : -ENOENT;
}

static int nearest_root_open(const BinaryUse *use) {
    int root = root_open(use->tid ?: use->pid);

    for (size_t i = 0; root < 0 && i < ELEMENTSOF(use->ancestors) && use->ancestors[i]; i++)
        root = root_open(use->ancestors[i]);
    return root < 0 ? root_open(0) : root;
}

/* Takes the path. */
static void debug_file_try(int root, char *path, ForeignFile *found, size_t *n) {
    _cleanup_(foreign_file_close) ForeignFile file = FOREIGN_FILE_NONE;

    int r = foreign_file_adopt(root_open_path(root, path, 0), &file);
    free(path);
    for (size_t i = 0; i < *n; i++)
        if (found[i].stamp.inode == file.stamp.inode && found[i].stamp.device == file.stamp.device)
            return;
    if (r >= 0 && foreign_file_open_reader(&file) >= 0)
        found[(*n)++] = TAKE_VALUE(file, FOREIGN_FILE_NONE);
}

size_t debug_files_find(const char *path, const BinaryUse *use, const BuildId *id, const char *link,
                        ForeignFile ret[static DEBUG_FILES_MAX]) {
    _cleanup_close_ int theirs = nearest_root_open(use), ours = root_open(0);
    const char *slash = strrchr(path, '/');
    char hex[2 * BUILD_ID_MAX + 1];
    size_t n = 0;

    build_id_format(id, hex);
    for (int i = 0; i < 2 && id->size > 1; i++)
        debug_file_try(i == 0 ? theirs : ours,
                       xasprintf(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", hex, hex + 2), ret,
                       &n);

    if (*link && slash) {
        int length = (int)(slash - path);

        debug_file_try(theirs, xasprintf("%.*s/%s", length, path, link), ret, &n);
        debug_file_try(theirs, xasprintf("%.*s/.debug/%s", length, path, link), ret, &n);
        debug_file_try(theirs, xasprintf(DEBUG_DIRECTORY "%.*s/%s", length, path, link), ret, &n);
    }
    return n;
}
