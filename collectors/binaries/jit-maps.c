#include "collectors/binaries/jit-maps.h"

#include <signal.h>

#include "collectors/binaries/jit-file.h"
#include "common/alloc.h"
#include "common/log.h"

#define MAPS_MAX 128
#define IDLE_TIME (2 * NSEC_PER_MINUTE)
#define IDLE_TIME_AFTER_EXIT (4 * NSEC_PER_SEC)

/* Room before the first sample, in which to put a map's lines in order. */
#define BIRTH_MARGIN NSEC_PER_MSEC

typedef struct JitMap {
    pid_t pid;
    uint64_t used;
    uint64_t began; /* when its program did, as well as is known */
    bool stalled;
    JitFile file;
    JitIndex index;
} JitMap;

struct JitMaps {
    Errands *errands;
    U64Map by_image;
};

/* It owns the map and what is wanted until it is done. */
typedef struct Visit {
    JitMap *map;
    JitWanted wanted;
} Visit;

void jit_wanted_done(JitWanted *wanted) {
    free(wanted->spans);
    symbol_list_done(&wanted->symbols);
}

static void map_free(JitMap *map) {
    jit_file_close(&map->file);
    jit_index_done(&map->index);
    free(map);
}

JitMaps *jit_maps_new(Errands *errands) {
    JitMaps *maps = NEW(JitMaps, 1);

    maps->errands = errands;
    return maps;
}

void jit_maps_free(JitMaps *maps) {
    U64MAP_FOREACH(entry, &maps->by_image)
        map_free(entry->pointer);
    u64map_done(&maps->by_image);
    free(maps);
}

static void maps_remove(JitMaps *maps, uint64_t image) {
    map_free(u64map_get_pointer(&maps->by_image, image));
    u64map_remove(&maps->by_image, image);
}

static bool map_is_spent(const JitMap *map, uint64_t now) {
    return map->used + IDLE_TIME < now ||
           (map->used + IDLE_TIME_AFTER_EXIT < now && kill(map->pid, 0) < 0 && errno == ESRCH);
}

void jit_maps_trim(JitMaps *maps, uint64_t now) {
    _cleanup_free_ uint64_t *spent = nullptr;
    size_t n = 0;

    U64MAP_FOREACH(entry, &maps->by_image)
        if (map_is_spent(entry->pointer, now))
            *ARRAY_APPEND(spent, n) = entry->key;
    for (size_t i = 0; i < n; i++)
        maps_remove(maps, spent[i]);
}

static void maps_remove_oldest(JitMaps *maps) {
    uint64_t oldest = 0, used = UINT64_MAX;

    U64MAP_FOREACH(entry, &maps->by_image) {
        const JitMap *map = entry->pointer;

        if (map->used < used) {
            used = map->used;
            oldest = entry->key;
        }
    }
    maps_remove(maps, oldest);
}

static JitMap *maps_add(JitMaps *maps, const JitWanted *wanted) {
    JitMap *map = NEW(JitMap, 1);
    uint64_t first = clock_now();

    for (size_t i = 0; i < wanted->n_spans; i++)
        first = MIN(first, wanted->spans[i].first);
    *map = (JitMap){.pid = wanted->use.pid, .file = JIT_FILE_NONE};
    map->index.birth = first - MIN(first, BIRTH_MARGIN);

    if (maps->by_image.count >= MAPS_MAX)
        maps_remove_oldest(maps);
    u64map_put_pointer(&maps->by_image, wanted->image, map);
    return map;
}

static void visit_run(void *data) {
    Visit *visit = data;
    JitWanted *wanted = &visit->wanted;
    JitIndex *index = &visit->map->index;
    ForeignFile *file = &visit->map->file.file;
    uint64_t now = clock_now(), wall = clock_wall();
    size_t n_left = 0;

    int r = jit_file_open(&visit->map->file, &wanted->use);
    if (r < 0)
        return;
    if (r > 0)
        jit_index_restart(index);

    uint64_t age = wall - MIN(file->stamp.written_wall, wall);
    jit_index_update(index, file->reader, file->stamp.size, now - MIN(age, now), now);

    for (size_t i = 0; i < wanted->n_spans; i++)
        if (!jit_index_pick(index, file->reader, &wanted->spans[i], &wanted->symbols))
            wanted->spans[n_left++] = wanted->spans[i];
    wanted->n_spans = n_left;
    closep(&file->reader);
}

static void visit_discard(void *data) {
    Visit *visit = data;

    map_free(visit->map);
    jit_wanted_done(&visit->wanted);
    free(visit);
}

/* Returns the map, or after a stall the one that takes its place. */
static JitMap *maps_visit(JitMaps *maps, JitMap *map, JitWanted *wanted) {
    Visit *visit = NEW(Visit, 1);

    *visit = (Visit){map, *wanted};
    *wanted = (JitWanted){.image = wanted->image, .use = wanted->use};
    if (errand_run(maps->errands, visit_run, visit_discard, visit) >= 0) {
        *wanted = visit->wanted;
        free(visit);
        return map;
    }

    log_warning("the /tmp of process %d does not answer, so its JIT code gets no names",
                wanted->use.pid);
    u64map_remove(&maps->by_image, wanted->image);
    map = maps_add(maps, wanted);
    map->stalled = true;
    return map;
}

/* A map that is read afresh may have been rewritten, and must not rename what has its name. */
static void wanted_forget_named_past(JitWanted *wanted) {
    size_t n = 0;

    for (size_t i = 0; i < wanted->n_spans; i++)
        if (wanted->spans[i].last > wanted->named_until) {
            wanted->spans[n] = wanted->spans[i];
            wanted->spans[n++].first = MAX(wanted->spans[i].first, wanted->named_until);
        }
    wanted->n_spans = n;
}

/* The same time whenever it is asked, so that a program does not hide its own older names. */
static uint64_t map_find_beginning(const JitMap *map) {
    uint64_t now = clock_now(), wall = clock_wall(), age = wall - MIN(map->file.born_wall, wall);

    if (map->file.born_wall == 0)
        return map->index.birth;
    return MIN(now - MIN(age + BIRTH_MARGIN, now - 1), map->index.birth);
}

void jit_maps_pick(JitMaps *maps, JitWanted *wanted) {
    JitMap *map = u64map_get_pointer(&maps->by_image, wanted->image);
    uint64_t last = wanted->named_until;

    if (!map) {
        wanted_forget_named_past(wanted);
        map = maps_add(maps, wanted);
    }
    for (size_t i = 0; i < wanted->n_spans; i++)
        last = MAX(last, wanted->spans[i].last);

    if (!map->stalled)
        map = maps_visit(maps, map, wanted);
    map->used = clock_now();
    map->began = map->began ?: map_find_beginning(map);
    if (map->index.n_lines > 0)
        wanted->named_until = last;

    /* Always, since an earlier program's names may be in a window from before a restart. */
    if (wanted->n_spans > 0)
        symbol_list_add(&wanted->symbols, &(Symbol){.since = map->began, .name = ""});
}
