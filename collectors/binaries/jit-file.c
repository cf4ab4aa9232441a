#include "collectors/binaries/jit-file.h"

#include <fcntl.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/sysroot.h"

/* Both a file's time and a process's start are rounded down to a tick. */
#define TICK_MAX (10 * NSEC_PER_MSEC)

#define STAT_START_TIME_FIELD 22

typedef struct Identity {
    uid_t owners[PROCESS_UIDS];
    pid_t inner_pid;
    unsigned depth; /* of its pid namespace; ours is 1 */
} Identity;

void jit_file_close(JitFile *map) {
    closep(&map->directory);
    foreign_file_close(&map->file);
}

static int identity_read(pid_t pid, Identity *ret) {
    _cleanup_free_ char *status = nullptr;

    int r = sysroot_read(&status, "/proc/%d/status", pid);
    if (r < 0)
        return r;

    char *uids = strstr(status, "\nUid:"), *pids = strstr(status, "\nNStgid:");
    if (!uids)
        return -EBADMSG;

    *ret = (Identity){.inner_pid = pid, .depth = !pids};
    uids += strlen("\nUid:");
    for (size_t i = 0; i < PROCESS_UIDS; i++)
        ret->owners[i] = strtoul(uids, &uids, 10);
    for (pids = pids ? pids + strlen("\nNStgid:") : nullptr; pids && *pids == '\t'; ret->depth++)
        ret->inner_pid = (pid_t)strtol(pids, &pids, 10);
    return 0;
}

static int start_wall_read(pid_t pid, uint64_t *ret) {
    _cleanup_free_ char *stat = nullptr;

    int r = sysroot_read(&stat, "/proc/%d/stat", pid);
    if (r < 0)
        return r;

    /* The name is field 2, and may hold anything. */
    const char *field = strrchr(stat, ')');
    for (int i = 2; field && i < STAT_START_TIME_FIELD; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return -EBADMSG;

    uint64_t start = strtoull(field, nullptr, 10) * (NSEC_PER_SEC / sysconf(_SC_CLK_TCK));
    *ret = clock_wall() - (clock_read(CLOCK_BOOTTIME) - start);
    return 0;
}

static int map_enter_root(JitFile *map, pid_t task) {
    _cleanup_close_ int root = root_open(task);
    if (root < 0)
        return root;

    closep(&map->directory);
    map->directory = root_open_path(root, "/tmp", O_DIRECTORY);
    return 0;
}

static void map_take_identity(JitFile *map, const Identity *identity) {
    memcpy(map->owners, identity->owners, sizeof(map->owners));
    map->inner_pid = identity->inner_pid;
}

/* A process that has ended is taken to have been like its nearest living ancestor. Its pid inside
 * another namespace is lost with it, unless it is still a zombie. */
static void map_locate_by_ancestor(JitFile *map, const BinaryUse *use, const Identity *zombie) {
    for (size_t i = 0; i < ELEMENTSOF(use->ancestors) && use->ancestors[i]; i++) {
        Identity ancestor;

        if (identity_read(use->ancestors[i], &ancestor) < 0)
            continue;
        if (ancestor.depth != (zombie ? zombie->depth : 1))
            return;

        ancestor.inner_pid = use->pid;
        map_take_identity(map, zombie ?: &ancestor);
        if (map_enter_root(map, use->ancestors[i]) >= 0)
            return;
    }
}

static void map_locate(JitFile *map, const BinaryUse *use) {
    bool first = map->born_wall == 0;
    uint64_t started = 0;
    Identity own;

    /* Code is mapped before its line is written. */
    if (first)
        map->born_wall = use->mapped_wall;

    bool exists = identity_read(use->pid, &own) >= 0 && start_wall_read(use->pid, &started) >= 0;
    if (exists && started > use->mapped_wall + TICK_MAX)
        return;
    if (exists) {
        map->born_wall = MAX(started, use->began_wall);
        map_take_identity(map, &own);
        if (map_enter_root(map, use->tid ?: use->pid) >= 0 || map_enter_root(map, use->pid) >= 0)
            return;
    }
    if (first)
        map_locate_by_ancestor(map, use, exists ? &own : nullptr);
}

static bool map_owns(const JitFile *map, const ForeignFile *file) {
    for (size_t i = 0; i < PROCESS_UIDS; i++)
        if (file->stamp.owner == map->owners[i])
            return true;
    return false;
}

int jit_file_open(JitFile *map, const BinaryUse *use) {
    _cleanup_(foreign_file_close) ForeignFile file = FOREIGN_FILE_NONE;

    if (!map->born_wall)
        map_locate(map, use);
    if (map->directory < 0)
        return -ENOENT;

    /* One that was deleted can still be read. */
    _cleanup_free_ char *name = xasprintf("perf-%d.map", map->inner_pid);
    int r = foreign_file_adopt(root_open_path(map->directory, name, O_NOFOLLOW), &file);
    if (r == -ENOENT && map->file.handle >= 0)
        r = foreign_file_adopt(fcntl(map->file.handle, F_DUPFD_CLOEXEC, 0), &file);
    if (r < 0)
        return r;

    /* The process may have changed its user since we looked. */
    if (!map_owns(map, &file))
        map_locate(map, use);
    if (!map_owns(map, &file))
        return -EPERM;
    if (file.stamp.written_wall + TICK_MAX < map->born_wall)
        return -ESTALE;

    r = foreign_file_open_reader(&file);
    if (r < 0)
        return r;

    bool other = file.stamp.inode != map->file.stamp.inode;
    foreign_file_close(&map->file);
    map->file = TAKE_VALUE(file, FOREIGN_FILE_NONE);
    return other;
}
