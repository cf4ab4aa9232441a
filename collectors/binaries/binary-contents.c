/* Decides which files are the same code, and which build id a recording calls that code by. */

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "collectors/binaries/binary-private.h"
#include "common/alloc.h"
#include "common/log.h"

#define CLAIMS_MAX 24000

/* Of a fresh file, whose symbols may soon be written over. */
#define HASTY_LOOK_UPS 32

static BuildId build_id_make(uint64_t first, uint64_t second, const char mark[static 4]) {
    uint64_t words[] = {htobe64(first), htobe64(second)};
    BuildId id = {.size = BUILD_ID_MAX};

    memcpy(mempcpy(id.bytes, words, sizeof(words)), mark, 4);
    return id;
}

static BuildId build_id_unknown(const Binary *origin) {
    return build_id_make(XXH3_64bits(&origin->numbers, sizeof(origin->numbers)),
                         XXH3_64bits(origin->path, strlen(origin->path)), BUILD_ID_UNKNOWN);
}

static bool digest_equal(const FileDigest *a, const FileDigest *b) {
    return a->code == b->code && a->names == b->names;
}

/* Claims outlast their files, because windows far apart get merged by build id. A stripped copy
 * is no rival to its original. */
static bool claim_build_id(U64Map *claims, const BinaryFile *binary) {
    uint64_t key = XXH3_64bits(&binary->own_build_id, sizeof(BuildId));
    uint64_t code = (uint32_t)binary->sketch.code | 1, names = (uint32_t)binary->sketch.names;
    uint64_t claim = u64map_get(claims, key), claimed_names = claim >> 32;

    if (claim && ((uint32_t)claim != code || (names && claimed_names && names != claimed_names)))
        return false;
    u64map_put(claims, key, (names ?: claimed_names) << 32 | code);
    return true;
}

static void claims_limit(BinarySet *set) {
    if (set->claims.count < CLAIMS_MAX)
        return;

    u64map_done(&set->claims);
    VERSIONS_FOREACH(version, set)
        if (version->identified->contents && !version->identified->contested)
            claim_build_id(&set->claims, version->identified);
}

/* This reads all of the file's code, so it is the last resort. */
static bool binary_digest(Binary *version) {
    _cleanup_(buffer_done) Buffer reply = {};
    FileDigest *digest = &version->identified->digest;

    if (!digest->code && binary_inspect(version, INSPECT_DIGEST, nullptr, 0, &reply) >= 0 &&
        reply.size == sizeof(*digest))
        memcpy(digest, reply.data, sizeof(*digest));
    return digest->code;
}

static bool binary_resembles(const BinaryFile *a, const BinaryFile *b) {
    return b->contents && b->state == FILE_READABLE && digest_equal(&a->sketch, &b->sketch) &&
           build_id_equal(&a->own_build_id, &b->own_build_id) && a->has_debug == b->has_debug;
}

/* Each container of an image shows the same file on a device of its own. */
static bool stamp_same_file(const FileStamp *a, const FileStamp *b) {
    return a->inode == b->inode && a->size == b->size && a->written_wall == b->written_wall &&
           a->changed_wall == b->changed_wall;
}

/* Returns a known version with the same bytes. One that merely looks alike makes a contest. */
static const BinaryFile *binary_find_twin(Binary *version) {
    BinaryFile *binary = version->identified;

    VERSIONS_FOREACH(other, version->set)
        if (binary_resembles(binary, other->identified) &&
            stamp_same_file(&binary->file.stamp, &other->identified->file.stamp))
            return other->identified;

    VERSIONS_FOREACH(other, version->set) {
        if (!binary_resembles(binary, other->identified) || !binary_digest(other) ||
            !binary_digest(version))
            continue;
        if (digest_equal(&binary->digest, &other->identified->digest))
            return other->identified;
        binary->contested = true;
    }
    return nullptr;
}

static BuildId binary_choose_build_id(Binary *version) {
    BinaryFile *binary = version->identified;

    if (binary->state == FILE_READABLE && binary->own_build_id.size > 0 && !binary->contested)
        return binary->own_build_id;
    if (binary_digest(version))
        return build_id_make(binary->digest.code, binary->digest.names, BUILD_ID_DERIVED);

    binary->state = MAX(binary->state, FILE_UNREADABLE);
    return build_id_unknown(binary->origin);
}

static int binary_examine(Binary *version, const ForeignFile *file, SymbolTable *ret) {
    BinaryFile *binary = version->identified;

    int r = binary_describe(version, file, ret);
    if (r < 0) {
        log_debug("%s: cannot read it: %s", binary->origin->path, strerror(-r));
        return r;
    }

    claims_limit(version->set);
    if (binary->own_build_id.size > 0)
        binary->contested = !claim_build_id(&version->set->claims, binary);
    if (!binary->sketch.names)
        binary_load_debug_file(version);
    return 0;
}

void binary_assign_contents(Binary *version, const ForeignFile *file) {
    _cleanup_(symbol_table_done) SymbolTable heading = {};
    BinaryFile *binary = version->identified;

    int r = file ? binary_examine(version, file, &heading) : -EAGAIN;
    if (r < 0)
        binary->state = r == -EAGAIN || r == -ETIMEDOUT ? FILE_NOT_FOUND : FILE_UNREADABLE;

    const BinaryFile *twin = r >= 0 ? binary_find_twin(version) : nullptr;
    if (twin) {
        binary->contested = twin->contested;
        binary->digest = twin->digest;
        binary->contents = twin->contents;
    } else {
        heading.build_id = binary_choose_build_id(version);
        binary->contents = NEW(Contents, 1);
        binary->contents->serial = version->serial;
        binary->contents->heading = TAKE_STRUCT(heading);
        if (binary->file.stamp.changed_wall + FRESH_TIME > clock_wall())
            binary->contents->hasty_look_ups = HASTY_LOOK_UPS;
    }
    binary->contents->n_references++;
}

void contents_unref(Contents *contents) {
    if (--contents->n_references > 0)
        return;

    attachment_done(&contents->unwind);
    symbol_cache_done(&contents->symbols);
    symbol_table_done(&contents->heading);
    free(contents);
}

void binary_look_up(Binary *version, uint64_t *offsets, size_t n) {
    _cleanup_(buffer_done) Buffer reply = {};
    SymbolCache *cache = &version->identified->contents->symbols;

    qsort(offsets, n, sizeof(*offsets), u64_compare);
    for (size_t done = 0; done < n; done += INSPECTOR_OFFSETS_MAX) {
        size_t count = MIN(n - done, INSPECTOR_OFFSETS_MAX);

        if (binary_inspect(version, INSPECT_SYMBOLS, offsets + done, count * sizeof(*offsets),
                           &reply) < 0)
            return;
        symbol_cache_add_reply(cache, offsets + done, count, &reply);
    }
}

const BuildId *binary_build_id(const Binary *binary) {
    return &binary->identified->contents->heading.build_id;
}

uint64_t binary_contents_serial(const Binary *binary) {
    return binary->identified->contents->serial;
}

Attachment *binary_unwind_attachment(Binary *binary) {
    return &binary->identified->contents->unwind;
}
