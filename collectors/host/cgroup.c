#include "collectors/host/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "common/cgroup-path.h"
#include "common/sysroot.h"

typedef enum Step {
    STEP_OVER,
    STEP_INTO,
    STEP_STOP,
} Step;

typedef struct Walk {
    Step (*visit)(struct Walk *walk, uint64_t id, const char *name);
    char path[PATH_MAX];
    void *userdata;
} Walk;

static int root_open(void) {
    char line[2 * PATH_MAX];
    struct mntent mount;

    int fd = sysroot_open(O_RDONLY, "/proc/self/mounts");
    if (fd < 0)
        return fd == -ENOENT ? -ENOMEDIUM : fd;

    _cleanup_(fclosep) FILE *mounts = must_allocate(fdopen(fd, "r"));
    while (getmntent_r(mounts, &mount, line, sizeof(line))) {
        /* A later mount may hide this one. */
        if (streq(mount.mnt_type, "cgroup2") &&
            sysroot_exists("%s/cgroup.controllers", mount.mnt_dir))
            return sysroot_open(O_RDONLY | O_DIRECTORY, "%s", mount.mnt_dir);
    }
    return -ENOMEDIUM;
}

int cgroup_open(const char *path) {
    _cleanup_free_ char *relative = xasprintf("./%s/", path);
    if (strstr(relative, "/../"))
        return -EINVAL;

    _cleanup_close_ int root = root_open();
    if (root < 0)
        return root;

    int fd = openat(root, relative, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

/* Takes over `fd`, and returns whether the visitor said to stop. A cgroup that goes away meanwhile
 * is no failure. The depth is bounded by the length of a path. */
static bool walk_below(Walk *walk, int fd) {
    if (fd < 0)
        return false;

    _cleanup_(closedirp) DIR *directory = must_allocate(fdopendir(fd));
    size_t length = strlen(walk->path), room = sizeof(walk->path) - length;

    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *name = entry->d_name;

        if (entry->d_type != DT_DIR || streq(name, ".") || streq(name, "..") ||
            (size_t)snprintf(walk->path + length, room, "/%s", name) >= room)
            continue;

        Step step = walk->visit(walk, entry->d_ino, name);
        if (step == STEP_STOP ||
            (step == STEP_INTO &&
             walk_below(walk, openat(fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC))))
            return true;
    }
    return false;
}

typedef struct UnitSearch {
    const char *unit;
    bool beyond_slices;
} UnitSearch;

static Step visit_unit(Walk *walk, uint64_t id, const char *name) {
    const UnitSearch *search = walk->userdata;

    /* systemd adds an underscore to a name that could clash with the kernel's files. */
    if (streq(startswith(name, "_") ?: name, search->unit))
        return STEP_STOP;
    if (endswith(name, ".slice") || (search->beyond_slices && cgroup_name_may_hold_units(name)))
        return STEP_INTO;
    return STEP_OVER;
}

int cgroup_find_unit(const char *unit, char **ret_path) {
    /* The system's unit goes before a user's of the same name. */
    for (int pass = 0; pass < 2; pass++) {
        Walk walk = {.visit = visit_unit,
                     .userdata = &(UnitSearch){unit, .beyond_slices = pass > 0}};

        int root = root_open();
        if (root < 0)
            return root;
        if (walk_below(&walk, root)) {
            *ret_path = xstrdup(walk.path);
            return 0;
        }
    }
    return -ENOENT;
}

int cgroup_open_chosen(const char *unit, const char *path) {
    _cleanup_free_ char *found = nullptr;

    int r = unit ? cgroup_find_unit(unit, &found) : 0;
    return r < 0 ? r : cgroup_open(found ?: path);
}

bool cgroup_follow(int *fd, const char *unit, const char *path) {
    bool existed = *fd >= 0;

    /* The files of a removed cgroup vanish, though its directory is held open. */
    if (existed && faccessat(*fd, "cgroup.procs", F_OK, 0) == 0)
        return false;

    closep(fd);
    *fd = cgroup_open_chosen(unit, path);
    return existed || *fd >= 0;
}

typedef struct Visitor {
    void (*visit)(uint64_t id, const char *path, void *userdata);
    void *userdata;
} Visitor;

static Step visit_all(Walk *walk, uint64_t id, const char *name) {
    const Visitor *visitor = walk->userdata;

    visitor->visit(id, walk->path, visitor->userdata);
    return STEP_INTO;
}

/* A cgroup's id is the inode number of its directory. */
int cgroup_walk(void (*visit)(uint64_t id, const char *path, void *userdata), void *userdata) {
    Walk walk = {.visit = visit_all, .userdata = &(Visitor){visit, userdata}};
    struct stat status;

    _cleanup_close_ int root = root_open();
    if (root < 0)
        return root;
    if (fstat(root, &status) < 0)
        return negative_errno();

    visit(status.st_ino, "/", userdata);
    walk_below(&walk, TAKE_FD(root));
    return 0;
}
