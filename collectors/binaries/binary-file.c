/* Holds on to a binary's file, and keeps it open in the inspector. */

#include <fcntl.h>

#include "collectors/binaries/binary-private.h"
#include "common/alloc.h"
#include "common/log.h"

#define STALL_PAUSE (5 * NSEC_PER_MINUTE)
#define RETRY_PAUSE (2 * NSEC_PER_SEC)

/* An errand owns all that it reads, since it may outlive its binary. */
typedef struct Search {
    BinaryKey key;
    BinaryUse use;
    BuildId build_id;
    char *path, *link;
    ForeignFile found[DEBUG_FILES_MAX];
    size_t n_found;
} Search;

static Search *search_new(const Binary *origin, const BinaryUse *use) {
    Search *search = NEW(Search, 1);

    search->key = binary_key(origin);
    search->key.path = search->path = xstrdup(origin->path);
    search->use = *use;
    for (size_t i = 0; i < DEBUG_FILES_MAX; i++)
        search->found[i] = FOREIGN_FILE_NONE;
    return search;
}

static void search_free(void *data) {
    Search *search = data;

    for (size_t i = 0; i < DEBUG_FILES_MAX; i++)
        foreign_file_close(&search->found[i]);
    free(search->path);
    free(search->link);
    free(search);
}

static void search_mapped(void *data) {
    Search *search = data;

    search->n_found = mapped_file_find(&search->key, &search->use, search->found) >= 0;
}

static void search_debug(void *data) {
    Search *search = data;

    search->n_found = debug_files_find(search->path, &search->use, &search->build_id, search->link,
                                       search->found);
}

static void search_held(void *data) {
    Search *search = data;

    search->n_found = foreign_file_open_reader(search->found) >= 0;
}

/* One server that is down must not cost a wait for each of its files. Files on disks are spared,
 * since there the wait came from something else on the way to them. */
static void device_note_stall(const Binary *origin) {
    log_warning("%s: its file system does not answer, so it gets no names for now", origin->path);
    if (origin->numbers.major == 0)
        u64map_put(&origin->set->stalled_devices, origin->numbers.minor, clock_now() + STALL_PAUSE);
}

static bool device_is_stalled(const Binary *origin) {
    return origin->numbers.major == 0 &&
           u64map_get(&origin->set->stalled_devices, origin->numbers.minor) > clock_now();
}

/* Takes the search, unless it succeeds. */
static int search_run(Search *search, const Binary *origin, void (*run)(void *data)) {
    if (device_is_stalled(origin)) {
        search_free(search);
        return -EAGAIN;
    }

    int r = errand_run(&origin->set->errands, run, search_free, search);
    if (r == -ETIMEDOUT)
        device_note_stall(origin);
    return r;
}

static int search_run_for_one(Search *search, const Binary *origin, void (*run)(void *data),
                              ForeignFile *ret) {
    int r = search_run(search, origin, run);
    if (r < 0)
        return r;

    if (search->n_found > 0)
        *ret = TAKE_VALUE(search->found[0], FOREIGN_FILE_NONE);
    else
        r = -ENOENT;
    search_free(search);
    return r;
}

int binary_find_file(Binary *origin, const BinaryUse *use, ForeignFile *ret) {
    return search_run_for_one(search_new(origin, use), origin, search_mapped, ret);
}

static Search *search_new_held(const BinaryFile *binary, const ForeignFile *held) {
    Search *search = search_new(binary->origin, binary->uses);

    search->found[0] = *held;
    search->found[0].handle = fcntl(held->handle, F_DUPFD_CLOEXEC, 0);
    file_stamp_read(held->handle, &search->found[0].stamp);
    return search;
}

static void close_errand(void *data) {
    foreign_file_close(data);
}

/* Even closing a file waits for FUSE. */
void binary_close_file(BinarySet *set, ForeignFile *file) {
    if (file->reader < 0 || !foreign_file_may_hang(file)) {
        foreign_file_close(file);
        return;
    }

    ForeignFile *copy = xmemdup(file, sizeof(*file));
    *file = FOREIGN_FILE_NONE;
    if (errand_run(&set->errands, close_errand, free, copy) >= 0)
        free(copy);
}

/* A deleted file cannot be found again once its process is gone, so those go last. */
static void set_release_oldest(BinarySet *set) {
    Binary *oldest = nullptr;

    VERSIONS_FOREACH(version, set) {
        const BinaryFile *a = version->identified, *b = oldest ? oldest->identified : nullptr;

        if (a->file.handle >= 0 &&
            (!b || (CMP(!a->file.stamp.n_links, !b->file.stamp.n_links)
                        ?: CMP(MAX(a->used, a->asked), MAX(b->used, b->asked))) < 0))
            oldest = version;
    }
    if (oldest)
        binary_release_file(oldest);
}

void binary_hold_file(Binary *version, ForeignFile *file) {
    BinaryFile *binary = version->identified;
    BinarySet *set = version->set;

    if (binary->file.handle < 0) {
        if (set->n_handles >= set->handles_max)
            set_release_oldest(set);
        set->n_handles++;
    }
    closep(&binary->file.handle);
    binary->file = *file;
    binary->file.reader = file->handle = -1;
}

void binary_release_file(Binary *version) {
    BinaryFile *binary = version->identified;

    binary_unload(version);
    version->set->n_handles -= binary->file.handle >= 0;
    foreign_file_close(&binary->file);
    foreign_file_close(&binary->debug);
}

bool binary_check_file(Binary *version) {
    BinaryFile *binary = version->identified;
    uint64_t now = clock_wall();
    FileStamp stamp;

    if (binary->file.handle < 0 || file_stamp_read(binary->file.handle, &stamp) < 0 ||
        !file_stamp_unwritten(&binary->file.stamp, &stamp))
        return false;

    binary->file.stamp = stamp;
    binary->until_wall = now;
    return true;
}

static int slot_of(const Binary *version) {
    for (int i = 0; i < INSPECTOR_SLOTS; i++)
        if (version->set->slots[i] == version)
            return i;
    return -1;
}

static void slot_claim(Binary *version) {
    BinarySet *set = version->set;
    int best = 0;

    if (slot_of(version) >= 0)
        return;
    for (int i = 1; i < INSPECTOR_SLOTS && set->slots[best]; i++)
        if (!set->slots[i] || set->slot_turns[i] < set->slot_turns[best])
            best = i;
    set->slots[best] = version;
}

void binary_set_stop_inspector(BinarySet *set) {
    inspector_stop(&set->inspector);
    memset(set->slots, 0, sizeof(set->slots));
}

static int binary_call(Binary *version, InspectorCall call, Buffer *reply) {
    BinarySet *set = version->set;
    int slot = slot_of(version);

    if (slot < 0)
        return -ECHILD;
    call.slot = slot;
    set->slot_turns[slot] = ++set->turn;

    int r = inspector_call(&set->inspector, &call, reply);
    if (!set->inspector.pid)
        binary_set_stop_inspector(set);
    if (r == -ETIMEDOUT)
        device_note_stall(version->identified->origin);
    return r;
}

void binary_unload(Binary *version) {
    _cleanup_(buffer_done) Buffer reply = {};
    int slot = slot_of(version);

    if (slot >= 0) {
        binary_call(version, (InspectorCall){.inspection = INSPECT_CLOSE}, &reply);
        version->set->slots[slot] = nullptr;
    }
}

static int binary_offer(Binary *version, Inspection inspection, const ForeignFile *file,
                        Buffer *reply) {
    FileOffer offer = {file->stamp.size, !version->identified->contested};

    return binary_call(version,
                       (InspectorCall){inspection, 0, &offer, sizeof(offer), &file->reader}, reply);
}

static int binary_open(Binary *version, const ForeignFile *file, FileFacts *ret_facts,
                       SymbolTable *ret_table) {
    _cleanup_(buffer_done) Buffer reply = {};

    version->identified->asked = version->set->now;
    slot_claim(version);
    int r = binary_offer(version, INSPECT_OPEN, file, &reply);
    if (r >= 0)
        r = file_facts_decode(&reply, ret_facts, ret_table);
    if (r < 0)
        binary_unload(version);
    return r;
}

int binary_describe(Binary *version, const ForeignFile *file, SymbolTable *ret) {
    BinaryFile *binary = version->identified;
    FileFacts facts;

    /* The inspector may have been killed while it was idle. */
    int r = binary_open(version, file, &facts, ret);
    if (r == -ECHILD)
        r = binary_open(version, file, &facts, ret);
    if (r < 0)
        return r;

    binary->sketch = facts.sketch;
    binary->own_build_id = facts.build_id;
    binary->debug_link = xstrdup(facts.debug_link);
    return 0;
}

/* Keeps the file's handle if the inspector accepts it. */
static int binary_offer_debug_file(Binary *version, ForeignFile *file) {
    _cleanup_(buffer_done) Buffer reply = {};
    BinaryFile *binary = version->identified;

    int r = binary_offer(version, INSPECT_DEBUG_FILE, file, &reply);
    if (r >= 0) {
        foreign_file_close(&binary->debug);
        binary->debug = *file;
        binary->debug.reader = file->handle = -1;
        binary->has_debug = true;
    }
    return r;
}

/* Fails only if the inspector is gone. */
int binary_load_debug_file(Binary *version) {
    BinaryFile *binary = version->identified;
    bool held = binary->debug.handle >= 0;

    Search *search = held ? search_new_held(binary, &binary->debug)
                          : search_new(binary->origin, &binary->uses[1]);
    search->build_id = binary->own_build_id;
    search->link = xstrdup(binary->debug_link);
    if (search_run(search, binary->origin, held ? search_held : search_debug) < 0)
        return 0;

    int r = -ENOENT;
    for (size_t i = 0; i < search->n_found; i++) {
        if (r < 0)
            r = binary_offer_debug_file(version, &search->found[i]);
        binary_close_file(version->set, &search->found[i]);
    }
    search_free(search);

    /* A debug file that kills the inspector must not take the binary's own names with it. */
    if (slot_of(version) >= 0)
        return 0;
    binary->has_debug = false;
    return -ECHILD;
}

static int binary_find_again(const BinaryFile *binary, ForeignFile *ret) {
    if (binary->file.handle >= 0)
        return search_run_for_one(search_new_held(binary, &binary->file), binary->origin,
                                  search_held, ret);
    if (binary_find_file(binary->origin, &binary->uses[1], ret) >= 0)
        return 0;
    return binary_find_file(binary->origin, &binary->uses[0], ret);
}

/* `touch` and `chmod` change a file's times, but not what it is. */
static bool binary_still_is(const BinaryFile *binary, const FileStamp *stamp,
                            const FileFacts *facts) {
    return stamp->size == binary->file.stamp.size &&
           memcmp(&facts->sketch, &binary->sketch, sizeof(FileDigest)) == 0 &&
           build_id_equal(&facts->build_id, &binary->own_build_id) &&
           (stamp->written_wall == binary->file.stamp.written_wall || facts->build_id.size > 0);
}

static int binary_load(Binary *version) {
    _cleanup_(symbol_table_done) SymbolTable description = {};
    BinaryFile *binary = version->identified;
    ForeignFile file = FOREIGN_FILE_NONE;
    FileFacts facts;

    if (binary_find_again(binary, &file) < 0)
        return -EAGAIN;

    int r = binary_open(version, &file, &facts, &description);
    if (r >= 0 && !binary_still_is(binary, &file.stamp, &facts))
        r = -ENOEXEC;
    if (r >= 0)
        binary_hold_file(version, &file);
    binary_close_file(version->set, &file);
    return r >= 0 && binary->has_debug ? binary_load_debug_file(version) : r;
}

static int binary_inspect_once(Binary *version, const InspectorCall *call, Buffer *reply,
                               int *ret_result) {
    int r = slot_of(version) < 0 ? binary_load(version) : 0;
    if (r < 0)
        return r;

    *ret_result = binary_call(version, *call, reply);
    if (slot_of(version) < 0)
        return *ret_result;

    /* The inspector reads the live file, so its answer is void if that was written to. */
    if (binary_check_file(version))
        return 0;
    binary_unload(version);
    return -ESTALE;
}

int binary_inspect(Binary *binary, Inspection inspection, const void *request, size_t size,
                   Buffer *reply) {
    InspectorCall call = {.inspection = inspection, .request = request, .size = size};
    BinaryFile *file = binary->identified;
    int r = -ECHILD, result = 0;

    if (file->state != FILE_READABLE)
        return -ENOEXEC;
    if (file->retry && clock_now() < file->retry)
        return -EAGAIN;
    file->asked = binary->set->now;

    /* Only a second death is the file's fault for certain. */
    for (int attempt = 0; attempt < 2 && (r == -ECHILD || r == -ESTALE); attempt++)
        r = binary_inspect_once(binary, &call, reply, &result);
    if (r >= 0)
        return result;

    if (r == -ECHILD || r == -ENOEXEC) {
        log_debug("%s: %s", file->origin->path,
                  r == -ECHILD ? "fatal to the inspector" : "overwritten since it was mapped");
        file->state = FILE_UNREADABLE;
        binary_unload(binary);
        return -ENOEXEC;
    }
    file->retry = clock_now() + (r == -ETIMEDOUT ? STALL_PAUSE : RETRY_PAUSE);
    return -EAGAIN;
}
