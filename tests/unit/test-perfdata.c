/* With a folder as its argument, this writes the fixtures of this host's byte order there. */

#include <fcntl.h>
#include <stdio.h>

#include "common/perfdata/feature.h"
#include "common/perfdata/notes.h"
#include "common/perfdata/order.h"
#include "common/perfdata/tracing-data.h"
#include "common/text.h"
#include "tests/unit/recordings.h"

#define N_BATCHES 4
#define N_CPUS 4
#define LOST_A_BATCH 3

static const BuildId build_id = {5, {1, 2, 3, 4, 5}};

#define LIST(...) strv_copy((char *const *)(const char *[]){__VA_ARGS__, nullptr})

static void add_pmu(HostInfo *host, const char *name, const char *cpus, const char *cpuid) {
    HostPmu pmu = {.name = xstrdup(name), .type = 8 + host->n_pmus, .core = cpus};

    pmu.cpus = cpus ? xstrdup(cpus) : nullptr;
    pmu.cpuid = cpuid ? xstrdup(cpuid) : nullptr;
    pmu.caps = LIST("slots", name);
    *ARRAY_APPEND(host->pmus, host->n_pmus) = pmu;
}

/* Has something for every feature. */
static PerfHeader rich_header(void) {
    PerfHeader header = plain_header(0);
    HostInfo *host = &header.host;

    host->release = xstrdup("6.1.0");
    host->cpu_description =
        xstrdup("A name of sixty-four bytes, so that its NUL needs a second block");
    host->cpuid = xstrdup("GenuineIntel,6,85,4");
    host->machine_id = xstrdup("5f1c0e8a9b7d4c3e8f2a6b1d0c9e7a55");
    host->e_flags = 5;
    host->memory_kb = UINT64_C(1) << 33;
    host->cpus_available = N_CPUS;
    host->cpus_online = N_CPUS - 1;
    host->cpus = xmemdup((HostCpu[N_CPUS]){{0, 0, 0}, {700, 1, 0}, {-1, -1, -1}, {0, 2, 1}},
                         N_CPUS * sizeof(HostCpu));
    host->packages = LIST("0-1", "3");
    host->dies = LIST("0", "1", "3");
    host->cores = LIST("0", "1", "3");
    *ARRAY_APPEND(host->nodes, host->n_nodes) = (HostNode){2, 4096, 1024, xstrdup("0-3")};
    *ARRAY_APPEND(host->caches, host->n_caches) =
        (HostCache){1, 64, 32, 8, xstrdup("Data"), xstrdup("32K"), xstrdup("0")};
    add_pmu(host, "cpu", "0-1", "0x00000000410fd034");
    add_pmu(host, "big", "2-3", "0x00000000410fd083");
    add_pmu(host, "uncore", nullptr, nullptr);

    header.command_line = LIST("tacho", "record", "");
    add_event(&header, "page-faults", PERF_COUNT_SW_PAGE_FAULTS);
    header.events[0].group_size = 2;
    return header;
}

static uint64_t sample_time(uint64_t n) {
    return BOOT_TIME + (n + 1) * NSEC_PER_USEC;
}

/* Every field of a sample follows from its number. */
static Record numbered_sample(uint64_t n, uint64_t chain[static 4]) {
    uint64_t seed = n;

    for (size_t i = 0; i < 4; i++)
        chain[i] = random_next(&seed) >> 17;
    return (Record){.type = PERF_RECORD_SAMPLE,
                    .misc = PERF_RECORD_MISC_USER,
                    .id = 40 + n % 2,
                    .time = sample_time(n),
                    .pid = 7,
                    .tid = 8,
                    .cpu = n % N_CPUS,
                    .sample = {.ip = chain[0], .period = n + 1, .chain = chain, .n_chain = n % 5}};
}

static void batch_announce(JournalBatch *batch) {
    Record record = {.id = 40, .time = BOOT_TIME, .pid = 7, .tid = 7};

    record.type = PERF_RECORD_COMM;
    record.comm = "server";
    batch_add(batch, record);

    record.type = PERF_RECORD_MMAP2;
    record.misc = PERF_RECORD_MISC_USER;
    record.mmap = (RecordMmap){.start = 0x1000,
                               .size = UINT64_C(1) << 47,
                               .prot = 5,
                               .build_id = build_id,
                               .path = "/server"};
    batch_add(batch, record);
    *ARRAY_APPEND(batch->binaries, batch->n_binaries) =
        (PerfBinary){.path = xstrdup("/server"), .build_id = build_id};
}

/* `ret_sizes` are those of the journal after each batch. */
static int rich_journal(bool compress, uint64_t per_batch, uint64_t ret_sizes[static N_BATCHES]) {
    _cleanup_(perf_header_done) PerfHeader header = rich_header();
    _cleanup_json_ json_t *gains = json_pack("{si}", "stacks", 10);
    _cleanup_(journal_freep) Journal *journal = nullptr;
    int fd = memory_file(nullptr, 0);
    JournalBatch batch = {};
    uint64_t n = 0, chain[4];

    _cleanup_(ZSTD_freeCCtxp) ZSTD_CCtx *packer = compress ? packer_new() : nullptr;
    assert_int_equal(journal_create(fd, &header, packer, &journal), 0);
    batch_announce(&batch);
    for (size_t i = 0; i < N_BATCHES; i++) {
        while (batch.n_samples < per_batch)
            batch_add(&batch, numbered_sample(n++, chain));
        batch_add(&batch, (Record){.type = PERF_RECORD_LOST_SAMPLES,
                                   .id = 40,
                                   .time = sample_time(n - 1),
                                   .lost = LOST_A_BATCH});
        note_put_json(&batch.notes, NOTE_COUNTERS, sample_time(n), gains);
        batch_append(journal, &batch, sample_time(n));
        ret_sizes[i] = journal_size(journal);
    }
    return fd;
}

/* Returns how many there are. */
static uint64_t check_samples(Reader *reader) {
    uint64_t n = 0, chain[4];
    Record record;
    size_t event;

    while (reader_next(reader, &record, &event, nullptr) > 0) {
        if (record.type == PERF_RECORD_MMAP2) {
            assert_string_equal(record.mmap.path, "/server");
            assert_true(build_id_equal(&record.mmap.build_id, &build_id));
            assert_int_equal(record.mmap.prot, 5);
        }
        if (record.type != PERF_RECORD_SAMPLE)
            continue;

        Record wanted = numbered_sample(n, chain);
        assert_int_equal(event, n++ % 2);
        assert_int_equal(record.time, wanted.time);
        assert_int_equal(record.pid, wanted.pid);
        assert_int_equal(record.tid, wanted.tid);
        assert_int_equal(record.cpu, wanted.cpu);
        assert_int_equal(record.sample.period, wanted.sample.period);
        assert_int_equal(record.sample.n_chain, wanted.sample.n_chain);
        assert_memory_equal(record.sample.chain, chain, wanted.sample.n_chain * sizeof(uint64_t));
    }
    return n;
}

static void check_whole(int fd, uint64_t n_samples) {
    _cleanup_(perf_header_done) PerfHeader wanted = rich_header();
    _cleanup_(reader_freep) Reader *reader = reader_of(fd);
    const PerfHeader *header = reader_header(reader);
    _cleanup_json_ json_t *host = host_info_to_json(&header->host);
    _cleanup_json_ json_t *wanted_host = host_info_to_json(&wanted.host);

    assert_int_equal(check_samples(reader), n_samples);
    assert_null(reader_damage(reader));
    assert_int_equal(reader_totals(reader).n_lost, N_BATCHES * LOST_A_BATCH);

    assert_true(strv_equal(header->command_line, wanted.command_line));
    assert_int_equal(header->n_events, 2);
    assert_string_equal(header->events[1].name, "page-faults");
    assert_int_equal(header->events[0].group_size, 2);
    wanted.events[1].attr.size = STORED_ATTR_SIZE;
    assert_memory_equal(&header->events[1].attr, &wanted.events[1].attr, STORED_ATTR_SIZE);
    assert_int_equal(header->n_binaries, 1);
    assert_true(build_id_equal(&header->binaries[0].build_id, &build_id));
    assert_int_equal(perf_header_wall(header, BOOT_TIME + 5), BOOT_WALL + 5);
    if (reader_file(reader)->layout == LAYOUT_PIPE)
        return;

    assert_true(json_equal(host, wanted_host));
    assert_int_equal(header->first_sample, sample_time(0));
    assert_int_equal(header->last_sample, sample_time(n_samples - 1));

    PerfSummary summary;
    assert_int_equal(perf_summary_read(fd, &summary), 0);
    assert_int_equal(summary.n_samples, n_samples);
    assert_int_equal(summary.n_lost, N_BATCHES * LOST_A_BATCH);
    assert_int_equal(summary.start_wall, BOOT_WALL);
    assert_int_equal(summary.end_wall, BOOT_WALL + (n_samples + 1) * NSEC_PER_USEC);
    assert_string_equal(summary.boot_id, wanted.host.boot_id);

    _cleanup_json_ json_t *sums = json_object();
    Note note;
    for (size_t offset = 0; note_next(reader_notes(reader), &offset, &note) > 0;)
        if (note.type == NOTE_COUNTERS)
            note_sum_counters(&note, sums);
    assert_int_equal(json_integer_value(json_object_get(sums, "stacks")), 10 * N_BATCHES);
}

/* Batches are larger than a compressed record and than the reader's buffer. */
static void test_every_way_of_finishing_keeps_everything(void **state) {
    const uint64_t per_batch = 3000;
    uint64_t sizes[N_BATCHES];

    for (int compress = 0; compress < 2; compress++) {
        _cleanup_close_ int journal = rich_journal(compress, per_batch, sizes);

        check_whole(journal, N_BATCHES * per_batch);
        for (int way = 0; way < 4; way++) {
            _cleanup_close_ int fd =
                finished(journal, (FinishOptions){.compress = way & 1, .pipe = way & 2});

            check_whole(fd, N_BATCHES * per_batch);
        }
    }
}

static void test_output_that_cannot_seek_gets_the_same_bytes(void **state) {
    uint64_t sizes[N_BATCHES];
    _cleanup_close_ int journal = rich_journal(false, 5, sizes);
    _cleanup_close_ int fd = finished(journal, (FinishOptions){});
    _cleanup_(buffer_done) Buffer wanted = contents_of(fd), got = {};
    FinishResult result;
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    assert_int_equal(finish_journal(journal, &(FinishOptions){}, ends[1], &result, nullptr), 0);
    close(ends[1]);
    assert_int_equal(io_read_rest(ends[0], MIB, &got), 0);
    close(ends[0]);

    assert_int_equal(result.size, wanted.size);
    assert_int_equal(got.size, wanted.size);
    assert_memory_equal(got.data, wanted.data, wanted.size);
}

static void test_full_disk_is_reported(void **state) {
    uint64_t sizes[N_BATCHES];
    _cleanup_close_ int journal = rich_journal(false, 5, sizes);
    _cleanup_close_ int full = open("/dev/full", O_WRONLY | O_CLOEXEC);

    assert_int_equal(finish_journal(journal, &(FinishOptions){}, full, nullptr, nullptr), -ENOSPC);
}

static void test_window_without_samples_is_whole(void **state) {
    _cleanup_(perf_header_done) PerfHeader header = plain_header(0);
    _cleanup_(journal_freep) Journal *journal = nullptr;
    _cleanup_close_ int journal_fd = memory_file(nullptr, 0);

    _cleanup_(ZSTD_freeCCtxp) ZSTD_CCtx *packer = packer_new();
    assert_int_equal(journal_create(journal_fd, &header, packer, &journal), 0);
    _cleanup_close_ int fd = finished(journal_fd, (FinishOptions){.compress = true});
    _cleanup_(reader_freep) Reader *reader = reader_of(fd);
    assert_int_equal(check_samples(reader), 0);
    assert_null(reader_damage(reader));
}

/* A kill cuts the journal off. A power cut may also leave zeros where the rest was to be. */
static void test_crash_costs_only_the_torn_batch(void **state) {
    uint64_t seed = 1, sizes[N_BATCHES];

    for (int round = 0; round < 200; round++) {
        bool compress = round & 1, zeros = round & 2;
        _cleanup_close_ int journal = rich_journal(compress, 20, sizes);
        uint64_t cut = sizes[0] + random_next(&seed) % (sizes[N_BATCHES - 1] - sizes[0]),
                 n_whole = 0;

        while (sizes[n_whole] <= cut)
            n_whole++;
        assert_int_equal(ftruncate(journal, (off_t)cut), 0);
        if (zeros)
            assert_int_equal(ftruncate(journal, (off_t)sizes[N_BATCHES - 1]), 0);

        _cleanup_close_ int fd = finished(journal, (FinishOptions){.compress = compress});
        _cleanup_(reader_freep) Reader *reader = reader_of(fd);
        assert_int_equal(check_samples(reader), 20 * n_whole);
        assert_null(reader_damage(reader));
    }
}

static void test_journal_without_header_has_no_data(void **state) {
    uint64_t sizes[N_BATCHES];
    _cleanup_close_ int journal = rich_journal(true, 1, sizes), out = memory_file(nullptr, 0);
    PerfSummary summary;

    for (off_t size = 200; size >= 0; size--) {
        assert_int_equal(ftruncate(journal, size), 0);
        assert_int_equal(finish_journal(journal, &(FinishOptions){}, out, nullptr, nullptr),
                         -ENODATA);
        assert_int_equal(perf_summary_read(journal, &summary), -ENODATA);
    }
}

static bool damage_is_noticed(const uint8_t *data, size_t size) {
    _cleanup_(reader_freep) Reader *reader = nullptr;
    Record record;
    size_t event;

    if (reader_open_fd(memory_file(data, size), "damaged", &reader, nullptr) < 0)
        return true;
    while (reader_next(reader, &record, &event, nullptr) > 0)
        ;
    return reader_damage(reader) && strstr(reader_damage(reader), "offset");
}

static void test_no_cut_or_flipped_bit_goes_unnoticed(void **state) {
    uint64_t seed = 2, sizes[N_BATCHES];

    for (int compress = 0; compress < 2; compress++) {
        _cleanup_close_ int journal = rich_journal(compress, 10, sizes);
        _cleanup_close_ int fd = finished(journal, (FinishOptions){.compress = compress});
        _cleanup_(buffer_done) Buffer file = contents_of(fd);

        assert_false(damage_is_noticed(file.data, file.size));
        for (size_t at = 0; at < file.size; at++) {
            uint8_t bit = 1 << random_next(&seed) % 8;

            /* Both ends in full, and a sample of the rest. */
            if (at > PERF_HEADER_SIZE && at < file.size - FOOTER_SIZE && random_next(&seed) % 16)
                continue;

            assert_true(damage_is_noticed(file.data, at));
            file.data[at] ^= bit;
            if (!damage_is_noticed(file.data, file.size))
                fail_msg("bit 0x%x at offset %zu", bit, at);
            file.data[at] ^= bit;
        }
    }
}

static void test_both_byte_orders_read_alike(void **state) {
    static const char *const names[] = {
        "perfdata/little.data",
        "perfdata/little-zstd.data",
        "perfdata/little-pipe.data",
        "perfdata/big.data",
        "perfdata/big-zstd.data",
        "perfdata/big-pipe.data",
        "journal/little",
        "journal/big",
    };

    for (size_t i = 0; i < ELEMENTSOF(names); i++) {
        _cleanup_free_ char *path =
            xasprintf("%s/tests/fuzz/seeds/%s", getenv("TACHO_SOURCE") ?: ".", names[i]);
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);

        assert_true(fd >= 0);
        check_whole(fd, UINT64_C(3) * N_BATCHES);
        if (startswith(names[i], "journal")) {
            _cleanup_close_ int converted = finished(fd, (FinishOptions){.compress = true});

            check_whole(converted, UINT64_C(3) * N_BATCHES);
        }
    }
}

static HostInfo topology_after_storing(const PerfHeader *header, size_t padding) {
    _cleanup_(buffer_done) Buffer body = {};
    PerfHeader decoded = {.host.cpus_available = N_CPUS};

    assert_true(feature_encode(FEATURE_CPU_TOPOLOGY, header, &body));
    buffer_put_zeros(&body, padding);
    assert_int_equal(feature_decode(FEATURE_CPU_TOPOLOGY,
                                    (Cursor){.at = body.data, .left = body.size}, &decoded),
                     0);
    return decoded.host;
}

static void test_topology_has_dies_only_if_the_host_does(void **state) {
    _cleanup_(perf_header_done) PerfHeader header = rich_header();

    strv_free(TAKE_PTR(header.host.dies));
    for (size_t padding = 0; padding < 8; padding++) {
        _cleanup_(host_info_done) HostInfo host = topology_after_storing(&header, padding);

        assert_null(host.dies);
        assert_int_equal(host.cpus[1].core_id, 700);
        assert_int_equal(host.cpus[1].die_id, -1);
    }
}

static void test_large_socket_ids_are_renumbered_where_perf_needs_it(void **state) {
    _cleanup_(perf_header_done) PerfHeader header = rich_header();

    header.host.cpus[0].socket_id = header.host.cpus[1].socket_id = 36;
    header.host.cpus[3].socket_id = 8442;
    _cleanup_(host_info_done) HostInfo x86 = topology_after_storing(&header, 0);
    for (int cpu = 0; cpu < N_CPUS; cpu++)
        assert_int_equal(x86.cpus[cpu].socket_id, ((int[]){0, 0, -1, 1})[cpu]);

    free(TAKE_VALUE(header.host.arch, xstrdup("aarch64")));
    _cleanup_(host_info_done) HostInfo arm = topology_after_storing(&header, 0);
    assert_int_equal(arm.cpus[3].socket_id, 8442);
}

/* Each round drains CPUs one after another, and each may lag by up to a round. */
static void test_rounds_come_out_sorted_and_stable(void **state) {
    _cleanup_(order_done) OrderQueue queue = {};
    uint64_t seed = 3, n_added = 0, n_taken = 0, last[2] = {};
    const struct perf_event_header *taken;
    size_t event;

    for (uint64_t round = 0; round <= 50; round++) {
        for (uint64_t n = random_next(&seed) % 100; n > 0; n--) {
            struct {
                struct perf_event_header header;
                uint64_t time, serial;
            } record = {{.size = sizeof(record)}, 10 * round + random_next(&seed) % 20, ++n_added};

            order_add(&queue, &record.header, record.time, 0);
        }
        (round < 50 ? order_end_round : order_end_file)(&queue);
        for (; (taken = order_take(&queue, &event)); n_taken++) {
            const uint64_t *words = (const uint64_t *)(taken + 1);

            assert_true(words[0] > last[0] || (words[0] == last[0] && words[1] > last[1]));
            memcpy(last, words, sizeof(last));
        }
        assert_true(n_added - n_taken < 200);
    }
    assert_int_equal(n_taken, n_added);
}

static Buffer tracing_data_of(const char *const *systems, uint32_t n) {
    Buffer data = {};

    buffer_put_string(&data, "\x17\x08\x44tracing0.6");
    buffer_put_u8(&data, HOST_IS_BIG_ENDIAN);
    buffer_put_u8(&data, 8);
    buffer_put_u32(&data, 4096);
    for (int i = 0; i < 2; i++) {
        buffer_put_string(&data, i == 0 ? "header_page" : "header_event");
        buffer_put_u64(&data, 0);
    }
    buffer_put_u32(&data, 0);
    buffer_put_u32(&data, n);
    for (uint32_t i = 0; i < n; i++) {
        buffer_put_string(&data, systems[i]);
        buffer_put_u32(&data, 1);
        buffer_put_u64(&data, 6);
        buffer_put(&data, "format", 6);
    }
    buffer_put_zeros(&data, 16);
    return data;
}

static void test_tracing_data_is_joined_once(void **state) {
    static const char *const systems[] = {"block", "sched"};
    _cleanup_(buffer_done) Buffer block = tracing_data_of(systems, 1);
    _cleanup_(buffer_done) Buffer sched = tracing_data_of(systems + 1, 1);
    _cleanup_(buffer_done) Buffer both = tracing_data_of(systems, 2), merged = {};

    for (int i = 0; i < 4; i++)
        tracing_data_merge(&merged, i % 2 ? &block : &sched);
    assert_int_equal(merged.size, both.size);
    assert_memory_equal(merged.data, both.data, both.size);
}

static int write_fixture(int fd, const char *folder, const char *kind, const char *ending) {
    _cleanup_free_ char *path =
        xasprintf("%s/%s/%s%s", folder, kind, HOST_IS_BIG_ENDIAN ? "big" : "little", ending);
    _cleanup_close_ int out = creat(path, 0644), in = fd;
    _cleanup_(buffer_done) Buffer contents = contents_of(in);

    return io_write_all(out, contents.data, contents.size);
}

static int write_fixtures(const char *folder) {
    uint64_t sizes[N_BATCHES];
    int journal = rich_journal(true, 3, sizes);

    return write_fixture(finished(journal, (FinishOptions){}), folder, "perfdata", ".data") ||
           write_fixture(finished(journal, (FinishOptions){.compress = true}), folder, "perfdata",
                         "-zstd.data") ||
           write_fixture(finished(journal, (FinishOptions){.pipe = true}), folder, "perfdata",
                         "-pipe.data") ||
           write_fixture(journal, folder, "journal", "");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_way_of_finishing_keeps_everything),
        cmocka_unit_test(test_output_that_cannot_seek_gets_the_same_bytes),
        cmocka_unit_test(test_full_disk_is_reported),
        cmocka_unit_test(test_window_without_samples_is_whole),
        cmocka_unit_test(test_crash_costs_only_the_torn_batch),
        cmocka_unit_test(test_journal_without_header_has_no_data),
        cmocka_unit_test(test_no_cut_or_flipped_bit_goes_unnoticed),
        cmocka_unit_test(test_both_byte_orders_read_alike),
        cmocka_unit_test(test_topology_has_dies_only_if_the_host_does),
        cmocka_unit_test(test_large_socket_ids_are_renumbered_where_perf_needs_it),
        cmocka_unit_test(test_rounds_come_out_sorted_and_stable),
        cmocka_unit_test(test_tracing_data_is_joined_once),
    };

    return argc > 1 ? write_fixtures(argv[1]) : cmocka_run_group_tests(tests, nullptr, nullptr);
}
