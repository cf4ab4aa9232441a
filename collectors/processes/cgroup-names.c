#include "collectors/processes/cgroup-names.h"

#include "collectors/host/cgroup.h"
#include "common/alloc.h"
#include "common/clock.h"

#define WALK_INTERVAL (5 * NSEC_PER_SEC)
#define GROWTH_UNCHECKED 256

static void paths_done(U64Map *paths) {
    U64MAP_FOREACH(entry, paths)
        free(entry->pointer);
    u64map_done(paths);
}

void cgroup_names_done(CgroupNames *names) {
    paths_done(&names->paths);
    paths_done(&names->retired);
}

void cgroup_names_add(CgroupNames *names, uint64_t id, const char *path) {
    free(u64map_get_pointer(&names->paths, id));
    u64map_put_pointer(&names->paths, id, xstrdup(path));
}

static void cgroup_names_visit(uint64_t id, const char *path, void *userdata) {
    CgroupNames *names = userdata;

    free(u64map_get_pointer(&names->retired, id));
    u64map_remove(&names->retired, id);
    cgroup_names_add(names, id, path);
}

/* No record tells of a cgroup's removal, so only a walk keeps the table from growing. */
static void cgroup_names_walk(CgroupNames *names) {
    paths_done(&names->retired);
    names->retired = TAKE_STRUCT(names->paths);
    cgroup_walk(cgroup_names_visit, names);
    names->n_walked = names->paths.count;
    names->walked = clock_now();
}

void cgroup_names_refresh(CgroupNames *names) {
    if (names->walked == 0 || names->paths.count > 2 * names->n_walked + GROWTH_UNCHECKED)
        cgroup_names_walk(names);
}

static const char *cgroup_names_get(const CgroupNames *names, uint64_t id) {
    return u64map_get_pointer(&names->paths, id) ?: u64map_get_pointer(&names->retired, id);
}

const char *cgroup_names_find(CgroupNames *names, uint64_t id) {
    /* Its record was lost, or was made by a process that is not followed. */
    if (!cgroup_names_get(names, id) && clock_now() >= names->walked + WALK_INTERVAL)
        cgroup_names_walk(names);
    return cgroup_names_get(names, id);
}
