/* Windows are cut from one made-up host, whose processes keep loading other libraries at the same
 * addresses and handing on their pids. A sample's period tells which library it must end up in. */

#include <stdio.h>

#include "common/perfdata/notes.h"
#include "common/perfdata/path-names.h"
#include "common/text.h"
#include "common/u64map.h"
#include "tests/unit/recordings.h"

#define TICK NSEC_PER_MSEC
#define N_PIDS 3
#define N_SLOTS 4
#define SLOT_SIZE 0x1000

typedef struct WindowSpec {
    uint64_t since, until; /* in ticks */
    unsigned every;        /* ticks between samples; 0 for none */
    const char *recording, *event, *boot_id;
    uint64_t wall_step;
    bool open;
} WindowSpec;

static unsigned image_at(uint64_t tick, unsigned pid) {
    return 1 + tick / (170 + 30 * pid);
}

/* Counts the libraries that a slot has held. */
static uint64_t load_at(uint64_t tick, unsigned slot) {
    return 1 + tick / (23 + 10 * slot);
}

/* What a window has said about a process. */
typedef struct Told {
    unsigned image;
    uint64_t loads[N_SLOTS];
} Told;

static void batch_add_tick(JournalBatch *batch, Told *all, uint64_t tick, uint64_t *seed) {
    unsigned pid = random_next(seed) % N_PIDS, slot = random_next(seed) % N_SLOTS;
    uint64_t load = load_at(tick, slot);
    uint8_t library = 1 + u64_hash(image_at(tick, pid) * UINT64_C(1000) + load + slot) % 9;
    const Record common = {.misc = PERF_RECORD_MISC_USER,
                           .id = 40,
                           .time = BOOT_TIME + tick * TICK,
                           .pid = pid + 1,
                           .tid = pid + 1};
    Told *told = &all[pid];
    Record record = common;

    if (told->image != image_at(tick, pid)) {
        *told = (Told){.image = image_at(tick, pid)};
        record.type = PERF_RECORD_FORK;
        batch_add(batch, record);
    }
    if (TAKE_VALUE(told->loads[slot], load) != load) {
        /* As in any window, the plain spelling goes to whichever library came first. */
        record.type = PERF_RECORD_MMAP2;
        record.mmap = (RecordMmap){.start = (uint64_t)slot * SLOT_SIZE,
                                   .size = SLOT_SIZE,
                                   .build_id = {1, {library}},
                                   .path = "/lib.so"};
        batch_add(batch, record);
    }

    record = common;
    record.type = PERF_RECORD_SAMPLE;
    record.sample = (RecordSample){.ip = (uint64_t)slot * SLOT_SIZE, .period = library};
    batch_add(batch, record);
}

static int window_make(WindowSpec spec) {
    _cleanup_(perf_header_done) PerfHeader header = plain_header(spec.since * TICK);
    _cleanup_json_ json_t *identity = json_pack("{ss}", "recording", spec.recording ?: "always");
    _cleanup_json_ json_t *gains = json_pack("{si}", "stacks", 1);
    _cleanup_(journal_freep) Journal *journal = nullptr;
    _cleanup_close_ int fd = memory_file(nullptr, 0);
    uint64_t seed = spec.since;
    JournalBatch batch = {};
    Told told[N_PIDS] = {};

    header.reference_wall += spec.wall_step;
    if (spec.event)
        free(TAKE_VALUE(header.events[0].name, xstrdup(spec.event)));
    if (spec.boot_id)
        free(TAKE_VALUE(header.host.boot_id, xstrdup(spec.boot_id)));
    _cleanup_(ZSTD_freeCCtxp) ZSTD_CCtx *packer = packer_new();
    assert_int_equal(journal_create(fd, &header, packer, &journal), 0);

    note_put_json(&batch.notes, NOTE_IDENTITY, 0, identity);
    batch_add(&batch, (Record){.type = PERF_RECORD_MMAP2,
                               .misc = PERF_RECORD_MISC_KERNEL,
                               .id = 40,
                               .time = header.reference_time,
                               .pid = UINT32_MAX,
                               .mmap = {.start = UINT64_C(1) << 63,
                                        .size = MIB,
                                        .build_id = {1, {99}},
                                        .path = "[kernel.kallsyms]_text"}});
    for (uint64_t tick = spec.since; tick < spec.until; tick++) {
        if (spec.every > 0 && tick % spec.every == 0)
            batch_add_tick(&batch, told, tick, &seed);
        note_put_json(&batch.notes, NOTE_COUNTERS, BOOT_TIME + (tick + 1) * TICK, gains);
        if (tick % 50 == 49 || tick + 1 == spec.until)
            batch_append(journal, &batch, BOOT_TIME + (tick + 1) * TICK);
    }
    return spec.open ? TAKE_FD(fd) : finished(fd, (FinishOptions){.compress = true});
}

typedef struct Case {
    int fds[8];
    char **paths;
    size_t n;
    int out;

    uint64_t gaps[8][2]; /* in ticks */
    size_t n_gaps, n_warnings;
    Error error;

    /* What the merged file holds. */
    Reader *reader;
    uint64_t counts[4], n_mappings, n_kernels;
} Case;

static void case_done(Case *c) {
    while (c->n > 0)
        closep(&c->fds[--c->n]);
    strv_free(c->paths);
    reader_free(c->reader);
    closep(&c->out);
}

#define CASE(name) _cleanup_(case_done) Case name = {.out = -1}

static void case_add_fd(Case *c, int fd) {
    _cleanup_free_ char *path = xasprintf("/proc/self/fd/%d", fd);

    c->fds[c->n++] = fd;
    strv_append(&c->paths, path);
}

#define case_add(c, ...) case_add_fd(c, window_make((WindowSpec){__VA_ARGS__}))

static void on_gap(void *userdata, uint64_t since_wall, uint64_t until_wall) {
    Case *c = userdata;

    assert_true(c->n_gaps < ELEMENTSOF(c->gaps));
    c->gaps[c->n_gaps][0] = (since_wall - BOOT_WALL) / TICK;
    c->gaps[c->n_gaps++][1] = (until_wall - BOOT_WALL) / TICK;
}

static void on_warning(void *userdata, const char *message) {
    ((Case *)userdata)->n_warnings++;
}

/* As perf 6.1 does: by the mapping's path, in the header. */
static uint8_t library_by_path(const PerfHeader *header, const char *path) {
    for (size_t i = 0; i < header->n_binaries; i++)
        if (streq(header->binaries[i].path, path))
            return header->binaries[i].build_id.bytes[0];
    return 0;
}

static void case_replay(Case *c) {
    uint8_t spaces[N_PIDS + 1][N_SLOTS] = {};
    uint64_t time = 0;
    Record record;
    size_t event;

    c->reader = reader_of(c->out);
    while (reader_next(c->reader, &record, &event, nullptr) > 0) {
        assert_true(record.time >= time);
        time = record.time;

        if (record.pid == UINT32_MAX)
            c->n_kernels++;
        else if (record.type == PERF_RECORD_FORK)
            memset(spaces[record.pid], 0, N_SLOTS);
        else if (record.type == PERF_RECORD_MMAP2) {
            assert_string_equal(path_names_plain(record.mmap.path), "/lib.so");
            spaces[record.pid][record.mmap.start / SLOT_SIZE] =
                library_by_path(reader_header(c->reader), record.mmap.path);
            c->n_mappings++;
        } else if (record.type == PERF_RECORD_SAMPLE) {
            assert_int_equal(spaces[record.pid][record.sample.ip / SLOT_SIZE],
                             record.sample.period);
            c->counts[event]++;
        }
    }
    assert_null(reader_damage(c->reader));
}

/* Bounds are in ticks; 0 for none. */
static int case_merge(Case *c, uint64_t since, uint64_t until) {
    FinishOptions options = {
        .since_wall = since ? BOOT_WALL + since * TICK : 0,
        .until_wall = until ? BOOT_WALL + until * TICK : 0,
        .gap = on_gap,
        .warn = on_warning,
        .userdata = c,
    };
    FinishResult result;

    c->out = memory_file(nullptr, 0);
    int r = finish_files(c->paths, &options, c->out, &result, &c->error);
    if (r < 0)
        return r;

    case_replay(c);
    assert_int_equal(result.n_samples, reader_totals(c->reader).n_samples);
    return 0;
}

static uint64_t count_notes(const Case *c, NoteType type, json_t *sums) {
    uint64_t n = 0;
    Note note;

    for (size_t offset = 0; note_next(reader_notes(c->reader), &offset, &note) > 0;)
        if (note.type == type) {
            note_sum_counters(&note, sums);
            n++;
        }
    return n;
}

static void test_any_span_gets_exactly_its_samples(void **state) {
    uint64_t seed = 1;

    for (int round = 0; round < 25; round++) {
        uint64_t since = 1 + random_next(&seed) % 898;
        uint64_t until = since + 1 + random_next(&seed) % (900 - since);
        _cleanup_json_ json_t *sums = json_object();
        CASE(c);

        case_add(&c, .since = 600, .until = 900, .every = 1, .open = true);
        case_add(&c, .since = 0, .until = 300, .every = 1);
        case_add(&c, .since = 300, .until = 600, .every = 1);
        assert_int_equal(case_merge(&c, since, until), 0);

        const PerfHeader *header = reader_header(c.reader);
        assert_int_equal(header->n_events, 1);
        assert_int_equal(c.counts[0], until - since);
        assert_int_equal(c.n_kernels, 1);
        assert_int_equal(c.n_gaps + c.n_warnings, 0);
        assert_int_equal(header->n_spans, 1);
        assert_int_equal(header->spans[0].since_wall, BOOT_WALL + since * TICK);
        assert_int_equal(header->spans[0].until, BOOT_TIME + until * TICK);
        assert_int_equal(count_notes(&c, NOTE_IDENTITY, nullptr), 1);
        count_notes(&c, NOTE_COUNTERS, sums);
        assert_int_equal(json_integer_value(json_object_get(sums, "stacks")), until - since);
    }
}

static void test_overlapping_recordings_keep_their_names_and_counts(void **state) {
    uint64_t seed = 2;

    for (int round = 0; round < 40; round++) {
        uint64_t start = 100 + random_next(&seed) % 400, since = round % 2 ? start + 50 : 0;
        CASE(c);

        case_add(&c, .since = 0, .until = 450, .every = 3);
        case_add(&c, .since = 450, .until = 900, .every = 3);
        case_add(&c, .since = start, .until = start + 300, .every = 1, .recording = "detail");
        assert_int_equal(case_merge(&c, since, 0), 0);

        const PerfHeader *header = reader_header(c.reader);
        assert_int_equal(header->n_events, 2);
        assert_string_equal(header->events[0].name, "cpu-clock");
        assert_string_equal(header->events[1].name, "cpu-clock@detail");
        assert_int_equal(c.counts[0], (900 - since) / 3);
        assert_int_equal(c.counts[1], start + 300 - MAX(start, since));
    }
}

static void test_unneeded_processes_are_dropped(void **state) {
    CASE(c);

    case_add(&c, .since = 0, .until = 900, .every = 1);
    assert_int_equal(case_merge(&c, 690, 691), 0);
    assert_int_equal(c.counts[0], 1);
    assert_in_range(c.n_mappings, 1, 25);
}

static void test_events_are_joined_by_what_they_are(void **state) {
    CASE(c);

    case_add(&c, .since = 0, .until = 100, .every = 1);
    case_add(&c, .since = 100, .until = 200, .every = 2, .event = "cycles");
    case_add(&c, .since = 200, .until = 300, .every = 0);
    case_add(&c, .since = 300, .until = 400, .every = 4);
    assert_int_equal(case_merge(&c, 0, 0), 0);
    assert_int_equal(reader_header(c.reader)->n_events, 2);
    assert_int_equal(c.counts[0], 125);
    assert_int_equal(c.counts[1], 50);
}

static void test_window_seen_open_and_finished_counts_once(void **state) {
    CASE(c);

    case_add(&c, .since = 0, .until = 150, .every = 1, .open = true);
    case_add(&c, .since = 0, .until = 200, .every = 1);
    assert_int_equal(case_merge(&c, 0, 0), 0);
    assert_int_equal(reader_totals(c.reader).n_samples, 200);
}

static void test_vanished_and_cut_windows_become_gaps(void **state) {
    CASE(c);

    case_add(&c, .since = 100, .until = 200, .every = 1);
    strv_append(&c.paths, "/proc/self/no-such-window");
    case_add(&c, .since = 300, .until = 400, .every = 1);
    assert_int_equal(ftruncate(c.fds[1], 600), 0);
    case_add(&c, .since = 400, .until = 500, .every = 1);

    assert_int_equal(case_merge(&c, 50, 600), 0);
    assert_int_equal(c.counts[0], 200);
    assert_int_equal(c.n_warnings, 2);
    assert_int_equal(c.n_gaps, 3);
    assert_memory_equal(c.gaps, ((uint64_t[]){50, 100, 200, 400, 500, 600}), 3 * sizeof(c.gaps[0]));
}

static void test_damage_leaves_a_remark(void **state) {
    CASE(c);

    case_add(&c, .since = 0, .until = 100, .every = 1);
    assert_int_equal(pwrite(c.fds[0], "x", 1, 60), 1); /* a field that no reader uses */
    assert_int_equal(case_merge(&c, 0, 50), 0);
    assert_int_equal(c.n_warnings, 1);
    assert_int_equal(count_notes(&c, NOTE_REMARK, nullptr), 1);
}

static void test_damaged_notes_cost_no_samples(void **state) {
    CASE(c);

    case_add(&c, .since = 0, .until = 100, .every = 1);
    case_add(&c, .since = 100, .until = 200, .every = 1);
    off_t in_notes = lseek(c.fds[1], 0, SEEK_END) - FOOTER_SIZE - 8;
    assert_int_equal(pwrite(c.fds[1], "damage", 6, in_notes), 6);

    assert_int_equal(case_merge(&c, 50, 150), 0);
    assert_int_equal(c.counts[0], 100);
    assert_int_equal(c.n_warnings, 1);
    assert_int_equal(c.n_gaps, 0);
}

static void test_stepped_clock_cuts_each_window_by_its_own(void **state) {
    CASE(c);

    case_add(&c, .since = 0, .until = 100, .every = 1);
    case_add(&c, .since = 100, .until = 200, .every = 1, .wall_step = 1000 * TICK);
    assert_int_equal(case_merge(&c, 90, 1130), 0);
    assert_int_equal(c.counts[0], 40);
    assert_int_equal(perf_header_wall(reader_header(c.reader), BOOT_TIME + 110 * TICK),
                     BOOT_WALL + 1110 * TICK);

    CASE(again);
    case_add_fd(&again, TAKE_FD(c.out));
    assert_int_equal(case_merge(&again, 95, 1110), 0);
    assert_int_equal(again.counts[0], 15);
}

static void test_other_boots_are_refused_only_inside_the_span(void **state) {
    static const struct {
        uint64_t since, until;
        int result;
    } spans[] = {{0, 0, -EXDEV}, {0, 100, 0}, {100, 0, 0}, {200, 300, -ENODATA}};

    for (size_t i = 0; i < ELEMENTSOF(spans); i++) {
        CASE(c);

        case_add(&c, .since = 0, .until = 100, .every = 1);
        case_add(&c, .since = 100, .until = 200, .every = 1, .boot_id = "other");
        assert_int_equal(case_merge(&c, spans[i].since, spans[i].until), spans[i].result);
        if (spans[i].result == -EXDEV)
            assert_non_null(strstr(c.error.message, "different boots"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_span_gets_exactly_its_samples),
        cmocka_unit_test(test_overlapping_recordings_keep_their_names_and_counts),
        cmocka_unit_test(test_unneeded_processes_are_dropped),
        cmocka_unit_test(test_events_are_joined_by_what_they_are),
        cmocka_unit_test(test_window_seen_open_and_finished_counts_once),
        cmocka_unit_test(test_vanished_and_cut_windows_become_gaps),
        cmocka_unit_test(test_damage_leaves_a_remark),
        cmocka_unit_test(test_damaged_notes_cost_no_samples),
        cmocka_unit_test(test_stepped_clock_cuts_each_window_by_its_own),
        cmocka_unit_test(test_other_boots_are_refused_only_inside_the_span),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
