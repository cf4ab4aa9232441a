#include "collectors/binaries/jit-index.h"

#include <ctype.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/text.h"

#define FILE_SIZE_MAX GIB
#define LINES_MAX (512 * KIB) /* beyond that, the older half goes */
#define CODE_SIZE_MAX (64 * MIB)
#define LINE_LENGTH_MAX (4 * KIB) /* longer names are cut */
#define NEIGHBOURS_MAX (32 * KIB) /* how many lines a search looks at */
#define CHUNK_SIZE (64 * KIB)

/* File times come from a clock that only moves with the scheduler's tick. */
#define FILE_TIME_LAG (10 * NSEC_PER_MSEC)

void jit_index_done(JitIndex *index) {
    free(TAKE_PTR(index->lines));
}

void jit_index_restart(JitIndex *index) {
    if (index->n_lines > 0)
        index->restarted = MAX(index->read_time, index->latest_since) + 1;
    jit_index_done(index);
    index->n_lines = index->longest = index->read_size = index->tail_size = 0;
}

/* Returns the name, or nullptr. The JVM writes "0x" before its numbers. */
static char *line_parse(char *text, JitLine *ret) {
    uint64_t numbers[2];

    for (size_t i = 0; i < ELEMENTSOF(numbers); i++) {
        text += strspn(text, " \t");
        if (!isxdigit((unsigned char)*text))
            return nullptr;
        numbers[i] = strtoull(text, &text, 16);
        if (!isblank((unsigned char)*text))
            return nullptr;
    }
    if (numbers[1] == 0 || numbers[1] > CODE_SIZE_MAX || numbers[0] > UINT64_MAX - numbers[1])
        return nullptr;

    ret->start = numbers[0];
    ret->size = numbers[1];
    return text;
}

static int line_compare(const void *left, const void *right) {
    const JitLine *a = left, *b = right;

    return CMP(a->start, b->start) ?: CMP(a->since, b->since);
}

static void index_drop_older_half(JitIndex *index, size_t *n_sorted) {
    uint64_t oldest = UINT64_MAX;
    size_t n = 0, n_sorted_kept = 0;

    for (size_t i = 0; i < index->n_lines; i++)
        oldest = MIN(oldest, index->lines[i].offset);
    for (size_t i = 0; i < index->n_lines; i++)
        if (index->lines[i].offset > oldest + (index->read_size - oldest) / 2) {
            index->lines[n++] = index->lines[i];
            n_sorted_kept += i < *n_sorted;
        }
    index->n_lines = n;
    *n_sorted = n_sorted_kept;
}

static void index_merge(JitIndex *index, size_t n_sorted) {
    size_t n_added = index->n_lines - n_sorted;

    if (n_added == 0)
        return;

    _cleanup_free_ JitLine *added = xmemdup(index->lines + n_sorted, n_added * sizeof(JitLine));
    qsort(added, n_added, sizeof(JitLine), line_compare);
    for (size_t to = index->n_lines; n_added > 0;) {
        bool old =
            n_sorted > 0 && line_compare(&index->lines[n_sorted - 1], &added[n_added - 1]) > 0;

        index->lines[--to] = old ? index->lines[--n_sorted] : added[--n_added];
    }
}

static bool index_continues(const JitIndex *index, int fd) {
    uint8_t tail[sizeof(index->tail)];

    return pread(fd, tail, index->tail_size, (off_t)(index->read_size - index->tail_size)) ==
               (ssize_t)index->tail_size &&
           memcmp(tail, index->tail, index->tail_size) == 0;
}

/* `times` is the model for each line. Returns how many bytes were used up: a line that is still
 * being written waits for its end, unless it fills the chunk. */
static size_t index_add_chunk(JitIndex *index, char *chunk, size_t size, const JitLine *times) {
    const char *last = memrchr(chunk, '\n', size);
    size_t used = last ? (size_t)(last - chunk) + 1 : size == CHUNK_SIZE ? size : 0;
    bool midway = index->tail_size > 0 && index->tail[index->tail_size - 1] != '\n';

    if (used == 0)
        return 0;
    index->tail_size = MIN(used, sizeof(index->tail));
    memcpy(index->tail, chunk + used - index->tail_size, index->tail_size);

    for (char *text = chunk, *end; text < chunk + used; text = end + 1, midway = false) {
        JitLine line = *times;

        end = memchr(text, '\n', chunk + used - text) ?: chunk + used;
        *end = '\0';
        if (midway || !line_parse(text, &line))
            continue;

        line.offset = index->read_size + (text - chunk);
        line.since = index->latest_since = MAX(line.since, index->latest_since + 1);
        index->longest = MAX(index->longest, line.size);
        *ARRAY_APPEND(index->lines, index->n_lines) = line;
    }
    return used;
}

void jit_index_update(JitIndex *index, int fd, uint64_t size, uint64_t written, uint64_t now) {
    _cleanup_free_ char *chunk = nullptr;
    JitLine times = {.earliest = MAX(index->birth, MAX(index->read_time, index->latest_since + 1))};

    if (!index_continues(index, fd))
        jit_index_restart(index);
    times.since = MAX(times.earliest, MIN(written + FILE_TIME_LAG, now));
    index->read_time = now;

    size_t n_sorted = index->n_lines;
    while (index->read_size < MIN(size, FILE_SIZE_MAX)) {
        if (!chunk)
            chunk = NEW(char, CHUNK_SIZE + 1);

        ssize_t n =
            pread(fd, chunk, MIN(size - index->read_size, CHUNK_SIZE), (off_t)index->read_size);
        size_t used = n > 0 ? index_add_chunk(index, chunk, n, &times) : 0;
        if (used == 0)
            break;
        index->read_size += used;
        if (index->n_lines > LINES_MAX)
            index_drop_older_half(index, &n_sorted);
    }

    /* The last line is what was written last. */
    if (index->n_lines > n_sorted && index->read_size == size) {
        JitLine *last = &index->lines[index->n_lines - 1];

        last->earliest = MAX(last->earliest, MIN(written, last->since));
    }
    index_merge(index, n_sorted);
}

/* The lines that may reach into a stretch of code, or false if there are too many. */
static bool index_near(const JitIndex *index, uint64_t start, uint64_t end, size_t *ret_first,
                       size_t *ret_after) {
    size_t after = 0;

    for (size_t high = index->n_lines; after < high;) {
        size_t middle = after + (high - after) / 2;

        if (index->lines[middle].start < end)
            after = middle + 1;
        else
            high = middle;
    }

    size_t first = after;
    for (; first > 0 && index->lines[first - 1].start + index->longest > start; first--)
        if (after - first == NEIGHBOURS_MAX)
            return false;
    *ret_first = first;
    *ret_after = after;
    return true;
}

/* The latest line that overlaps the stretch and is older than `before`. */
static const JitLine *index_latest(const JitIndex *index, uint64_t start, uint64_t end,
                                   uint64_t before) {
    const JitLine *latest = nullptr;
    size_t first = 0, after = 0;

    index_near(index, start, end, &first, &after);
    for (size_t i = first; i < after; i++) {
        const JitLine *line = &index->lines[i];

        if (line->start + line->size > start && line->since < before &&
            (!latest || line->since > latest->since))
            latest = line;
    }
    return latest;
}

/* The file may have been written over since it was indexed. */
static void line_pick(const JitLine *line, int fd, Symbol symbol, SymbolList *into) {
    char text[LINE_LENGTH_MAX + 1];
    JitLine now;

    if (symbol_list_has(into, &symbol))
        return;

    ssize_t n = pread(fd, text, LINE_LENGTH_MAX, line->offset);
    text[MAX(n, 0)] = '\0';
    *strchrnul(text, '\n') = '\0';

    char *name = line_parse(text, &now);
    symbol.name =
        name && now.start == line->start && now.size == line->size ? text_strip(name) : "";
    symbol_list_add(into, &symbol);
}

bool jit_index_pick(const JitIndex *index, int fd, const JitSpan *span, SymbolList *into) {
    uint64_t at = span->address, last = span->last, birth = MIN(index->birth, span->first);
    uint64_t beginning = index->restarted ?: birth;
    const JitLine *line = index_latest(index, at, at + 1, UINT64_MAX);

    if (!line)
        return false;

    /* From the latest line back, until one holds for the first sample. */
    for (const JitLine *older;; line = older) {
        Symbol whole = {.start = line->start, .size = line->size, .since = line->since};

        if (!index_latest(index, line->start, line->start + line->size, line->since))
            whole.since = beginning;
        if (whole.since <= last)
            line_pick(line, fd, whole, into);
        if (whole.since <= span->first)
            return true;

        /* A line may follow its code, so the first for this byte holds from the beginning. */
        older = index_latest(index, at, at + 1, line->since);
        if (!older) {
            line_pick(line, fd, (Symbol){.start = at, .size = 1, .since = birth}, into);
            return true;
        }

        uint64_t doubt = MAX(line->earliest, beginning + 1);
        if (doubt <= last && doubt < line->since)
            symbol_list_add(into, &(Symbol){.start = at, .size = 1, .since = doubt, .name = ""});
        if (doubt <= span->first)
            return true;
        last = MIN(last, doubt - 1);
    }
}
