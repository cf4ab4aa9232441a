#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "collectors/processes/process-scan.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/perfdata/path-names.h"
#include "common/sysroot.h"
#include "tests/unit/unit.h"

#define PAGE UINT64_C(4096)

static int setup(void **state) {
    static ProcessTable table;

    table = (ProcessTable){.binaries = binary_set_new(nullptr, nullptr)};
    *state = &table;
    return 0;
}

static int teardown(void **state) {
    ProcessTable *table = *state;

    process_table_done(table);
    binary_set_free(table->binaries);
    return 0;
}

static void apply(ProcessTable *table, uint32_t pid, uint32_t tid, uint64_t time, Record record) {
    record.pid = pid;
    record.tid = tid;
    record.time = time;
    process_table_apply(table, &record);
}

static Record exec_of(const char *comm) {
    return (Record){.type = PERF_RECORD_COMM, .misc = PERF_RECORD_MISC_COMM_EXEC, .comm = comm};
}

static Record fork_of(uint32_t parent) {
    return (Record){.type = PERF_RECORD_FORK, .parent = {parent, parent}};
}

static Record mmap_of(uint64_t first, uint64_t n_pages, uint64_t inode) {
    return (Record){
        .type = PERF_RECORD_MMAP2,
        .mmap = {first * PAGE, n_pages * PAGE, .inode = inode, .path = "/lib/a.so"},
    };
}

static void test_mappings_agree_with_a_page_table(void **state) {
    ProcessTable *table = *state;
    struct {
        uint64_t since, offset;
    } pages[80] = {};
    uint64_t seed = 1;

    apply(table, 10, 10, 1, exec_of("a"));
    Process *process = process_table_find(table, 10);

    for (uint64_t time = 2; time < 2000; time++) {
        uint64_t first = random_next(&seed) % 64, n = 1 + random_next(&seed) % 16;

        apply(table, 10, 10, time, mmap_of(first, n, 1 + time % 5));
        for (uint64_t i = 0; i < n; i++) {
            pages[first + i].since = time;
            pages[first + i].offset = i * PAGE;
        }

        for (uint64_t i = 0; i < ELEMENTSOF(pages); i++) {
            const Mapping *mapping = process_seek_mapping(process, i * PAGE);
            bool mapped =
                mapping < process->mappings + process->n_mappings && mapping->start <= i * PAGE;

            assert_int_equal(mapped ? mapping->since : 0, pages[i].since);
            assert_int_equal(mapped ? i * PAGE - mapping->start + mapping->offset : 0,
                             pages[i].offset);
        }
    }
}

static void test_fork_copies_and_exec_replaces(void **state) {
    ProcessTable *table = *state;

    apply(table, 10, 10, 1, exec_of("parent"));
    apply(table, 10, 10, 2, mmap_of(1, 1, 1));
    process_table_watch(table, process_table_find(table, 10), 3);
    apply(table, 20, 20, 3, fork_of(10));
    apply(table, 20, 21, 4, fork_of(20));

    const Process *child = process_table_find(table, 20);
    assert_int_equal(child->n_mappings, 1);
    assert_string_equal(process_table_find_thread(table, 21)->comm, "parent");
    assert_int_equal(table->n_watched[3], 2);

    /* The second thread calls exec, so the main one exits and yet lives on. */
    uint64_t image = child->image;
    apply(table, 20, 20, 5, (Record){.type = PERF_RECORD_EXIT});
    apply(table, 20, 20, 6, exec_of("child"));
    process_table_reap(table, NSEC_PER_MINUTE);
    assert_int_not_equal(child->image, image);
    assert_int_equal(child->n_mappings, 0);
    assert_null(process_table_find_thread(table, 21));
    assert_string_equal(process_table_find_thread(table, 20)->comm, "child");
}

static void test_churn_leaves_nothing_behind(void **state) {
    ProcessTable *table = *state;
    uint64_t time = 1;

    apply(table, 1, 1, time, exec_of("init"));
    for (uint32_t i = 0; i < 50000; i++) {
        uint32_t pid = 2 + i % 777, tid = 2 + (i + 400) % 777;

        time += NSEC_PER_MSEC;
        apply(table, pid, pid, time, fork_of(1));
        apply(table, pid, tid, time, fork_of(pid));
        apply(table, pid, pid, time, mmap_of(1, 1, i + 1));
        apply(table, pid, pid, time, (Record){.type = PERF_RECORD_EXIT});
        apply(table, pid, tid, time, (Record){.type = PERF_RECORD_EXIT});
        if (i % 500 == 0)
            process_table_reap(table, time);
    }
    process_table_reap(table, time + NSEC_PER_SEC);
    assert_int_equal(table->processes.count, 1);
    assert_int_equal(table->threads.count, 1);
}

static void test_each_binary_at_a_path_has_its_own_spelling(void **state) {
    _cleanup_(path_names_done) PathNames *names = nullptr;
    const char *spellings[40];
    bool is_new;

    for (size_t i = 0; i < ELEMENTSOF(spellings); i++) {
        BuildId id = {.size = 1, .bytes = {i}};

        spellings[i] = path_names_spell(&names, "/bin/sh", &id, &is_new);
        assert_true(is_new);
        assert_string_equal(path_names_plain(spellings[i]), "/bin/sh");
        assert_ptr_equal(path_names_spell(&names, spellings[i], &id, &is_new), spellings[i]);
        assert_false(is_new);
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(spellings[i], spellings[j]);
    }
    assert_string_equal(spellings[0], "/bin/sh");
}

static void test_an_orphan_is_no_child_of_the_pids_next_owner(void **state) {
    ProcessTable *table = *state;

    apply(table, 10, 10, 1, fork_of(1));
    apply(table, 11, 11, 2, fork_of(10));
    apply(table, 10, 10, 3, (Record){.type = PERF_RECORD_EXIT});
    apply(table, 10, 10, 4, fork_of(1));
    apply(table, 12, 12, 5, fork_of(10));

    process_table_watch(table, process_table_find(table, 10), 0);
    assert_int_equal(process_table_find(table, 11)->watchers, 0);
    assert_int_equal(process_table_find(table, 12)->watchers, 1);
}

static void test_a_scan_has_what_proc_shows(void **state) {
    _cleanup_free_ char *maps = nullptr;
    size_t n_files = 0;

    Process *process = process_table_scan(*state, getpid());
    assert_non_null(process->packed);
    assert_int_equal(sysroot_read(&maps, "/proc/%d/task/%d/maps", getpid(), getpid()), 0);

    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
        uint64_t start, end, offset;
        char access[5];

        assert_int_equal( // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
            sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64, &start, &end, access, &offset), 4);
        if (access[2] != 'x' || !strstr(line, " /"))
            continue;

        const Mapping *mapping = process_seek_mapping(process, start);
        assert_true(mapping->start == start && mapping->end == end && mapping->offset == offset);
        assert_string_equal(binary_path(mapping->binary), strchr(line, '/'));
        assert_int_equal(mapping->since, process->scanned);
        n_files++;
    }
    assert_true(n_files > 0);
}

static void foresee_nothing(void *userdata, pid_t pid,
                            void (*visit)(void *state, const Record *record), void *state) {
}

static size_t count_mappings_at_sample(ProcessTable *table) {
    Record sample = {.pid = getpid(), .tid = getpid(), .time = clock_now()};

    return process_table_resolve(table, &sample)->process->n_mappings;
}

static void test_many_mappings_are_not_read_after_every_loss(void **state) {
    const size_t n = 2000, page = getpagesize();
    ProcessTable *table = *state;

    skip_if_emulated();

    char *code = mmap(nullptr, 2 * n * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < n; i++)
        assert_int_equal(mprotect(code + 2 * i * page, page, PROT_READ | PROT_EXEC), 0);

    table->foresee = foresee_nothing;
    assert_true(count_mappings_at_sample(table) > n);

    Process *process = process_table_find(table, getpid());
    assert_true(process->rests_until > process->scanned);
    process->rests_until = UINT64_MAX;
    assert_true(count_mappings_at_sample(table) > n);

    process_table_doubt(table, clock_now());
    assert_int_equal(count_mappings_at_sample(table), 0);
    apply(table, getpid(), getpid(), clock_now(), mmap_of(1, 1, 1));
    assert_int_equal(process->n_mappings, 0);

    process->rests_until = 0;
    assert_true(count_mappings_at_sample(table) > n);
    munmap(code, 2 * n * page);
}

static bool mapping_exposes(ProcessTable *table, const char *path, uint64_t inode_shift) {
    uint64_t time = ++table->serial;
    Record record = mmap_of(1, 1, 0);
    struct stat st = {};

    stat(path, &st);
    record.mmap.path = path;
    record.mmap.major = major(st.st_dev);
    record.mmap.minor = minor(st.st_dev);
    record.mmap.inode = st.st_ino + inode_shift;
    apply(table, 10, 10, time, record);
    return table->exposed == time;
}

static void test_only_code_that_may_vanish_is_exposed(void **state) {
    const char *old = "/usr/share/common-licenses/GPL-3";
    char fresh[] = "/tmp/tacho-test-XXXXXX";
    ProcessTable *table = *state;
    struct stat st;

    apply(table, 10, 10, 1, exec_of("a"));
    close(mkstemp(fresh));
    assert_true(mapping_exposes(table, fresh, 0));
    unlink(fresh);
    assert_true(mapping_exposes(table, "/nowhere", 0));
    assert_true(mapping_exposes(table, "//anon", 0));
    apply(table, 11, 11, 1000, fork_of(10));
    assert_int_equal(table->exposed, 1000);
    table->serial = 1000;
    assert_false(mapping_exposes(table, "[vdso]", 0));

    skip_if_emulated();
    if (stat(old, &st) < 0 || major(st.st_dev) == 0 ||
        timespec_to_nsec(st.st_ctim) + NSEC_PER_HOUR > clock_wall()) {
        print_message("this system is not on a disk, or has only just been installed\n");
        skip();
    }
    assert_false(mapping_exposes(table, old, 0));

    /* As in a container. */
    assert_true(mapping_exposes(table, old, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_only_code_that_may_vanish_is_exposed, setup, teardown),
        cmocka_unit_test_setup_teardown(test_mappings_agree_with_a_page_table, setup, teardown),
        cmocka_unit_test_setup_teardown(test_an_orphan_is_no_child_of_the_pids_next_owner, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(test_fork_copies_and_exec_replaces, setup, teardown),
        cmocka_unit_test_setup_teardown(test_churn_leaves_nothing_behind, setup, teardown),
        cmocka_unit_test_setup_teardown(test_a_scan_has_what_proc_shows, setup, teardown),
        cmocka_unit_test_setup_teardown(test_many_mappings_are_not_read_after_every_loss, setup,
                                        teardown),
        cmocka_unit_test(test_each_binary_at_a_path_has_its_own_spelling),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
