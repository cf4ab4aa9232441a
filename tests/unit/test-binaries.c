/* Identifies copies of this program, which is also its own inspector. */

#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <sys/sysmacros.h>

#include "collectors/binaries/binary-private.h"
#include "collectors/binaries/symbol-picker.h"
#include "common/alloc.h"
#include "common/sysroot.h"
#include "tests/unit/unit.h"

#define NO_PROCESS INT32_MAX

typedef struct Fixture {
    BinarySet *set;
    Buffer program;
    char folder[32];
    char *paths[2];
    uint64_t offset; /* of landmark() */
    char name[64];
} Fixture;

__attribute__((noinline)) static int landmark(int x) {
    return x * 41 + 3;
}

static int setup(void **state) {
    Fixture *f = *state = NEW(Fixture, 1);

    f->set = binary_set_new(nullptr, nullptr);
    assert_non_null(mkdtemp(strcpy(f->folder, "/var/tmp/test-binaries-XXXXXX")));
    for (int i = 0; i < 2; i++)
        f->paths[i] = xasprintf("%s/%d", f->folder, i);

    /* The first executable segment lies at its own offset. */
    f->offset = (uintptr_t)landmark - _r_debug.r_map->l_addr;
    return io_read_file(AT_FDCWD, "/proc/self/exe", GIB, &f->program);
}

static int teardown(void **state) {
    _cleanup_free_ Fixture *f = *state;

    binary_set_free(f->set);
    buffer_done(&f->program);
    for (int i = 0; i < 2; i++) {
        unlink(f->paths[i]);
        free(f->paths[i]);
    }
    return rmdir(f->folder);
}

static Fixture *fixture_or_skip(void **state) {
    skip_if_emulated();
    return *state;
}

/* Writes in place, as cp does, at a later tick of the clock than anything before. */
static void install(const Fixture *f, int which) {
    usleep(25000);

    _cleanup_close_ int fd = creat(f->paths[which], 0700);
    assert_int_equal(io_write_all(fd, f->program.data, f->program.size), 0);
}

/* Leaves the build id, the size and all code as they are. */
static void capitalise_name(Fixture *f) {
    for (uint8_t *at = f->program.data;
         (at = memmem(at, f->program.data + f->program.size - at, "\0landmark", 10));)
        at[1] = 'L';
}

/* For a process that mapped the file at that time, and has gone. */
static Binary *identify(const Fixture *f, int which, uint64_t mapped_wall) {
    struct stat st;

    assert_int_equal(stat(f->paths[which], &st), 0);
    BinaryKey key = {major(st.st_dev), minor(st.st_dev), st.st_ino, 0, f->paths[which]};
    return binary_identify(binary_set_get(f->set, &key),
                           &(BinaryUse){.pid = NO_PROCESS, .mapped_wall = mapped_wall});
}

/* Takes the reference. */
static const char *name_of(Fixture *f, Binary *binary) {
    _cleanup_(symbol_picker_freep) SymbolPicker *picker = symbol_picker_new(f->set, nullptr);
    _cleanup_(symbol_index_freep) SymbolIndex *index = symbol_index_new();
    _cleanup_(buffer_done) Buffer notes = {};
    Note note;

    symbol_picker_add(picker, binary, f->offset);
    symbol_picker_put(picker, true, &notes);
    for (size_t offset = 0; note_next(&notes, &offset, &note) > 0;)
        assert_int_equal(symbol_index_add(index, &note), 0);

    const Symbol *symbol =
        symbol_table_find(symbol_index_binary(index, binary_build_id(binary)), f->offset, 0);
    snprintf(f->name, sizeof(f->name), "%s", symbol ? symbol->name : "?");
    binary_unref(binary);
    return f->name;
}

static void test_copies_share_their_contents(void **state) {
    Fixture *f = fixture_or_skip(state);

    install(f, 0);
    install(f, 1);
    Binary *a = identify(f, 0, clock_wall()), *b = identify(f, 1, clock_wall());
    assert_int_not_equal(binary_serial(a), binary_serial(b));
    assert_int_equal(binary_contents_serial(a), binary_contents_serial(b));
    assert_true(build_id_equal(binary_build_id(a), &a->identified->own_build_id));
    assert_string_equal(name_of(f, a), "landmark");

    /* A warm window does not need the inspector. */
    binary_set_stop_inspector(f->set);
    assert_string_equal(name_of(f, b), "landmark");
    assert_int_equal(f->set->inspector.pid, 0);
}

static void test_one_build_id_for_two_programs(void **state) {
    Fixture *f = fixture_or_skip(state);

    install(f, 0);
    capitalise_name(f);
    install(f, 1);
    Binary *a = identify(f, 0, clock_wall()), *b = identify(f, 1, clock_wall());
    assert_false(build_id_equal(binary_build_id(a), binary_build_id(b)));
    assert_string_equal(name_of(f, a), "landmark");
    assert_string_equal(name_of(f, b), "Landmark");
}

static void test_rewritten_in_place(void **state) {
    Fixture *f = fixture_or_skip(state);
    struct stat old;

    install(f, 0);
    install(f, 1);
    uint64_t before = clock_wall();
    Binary *first = identify(f, 0, before);
    BuildId first_id = *binary_build_id(first);

    /* As cp -p does it. */
    capitalise_name(f);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(stat(f->paths[i], &old), 0);
        install(f, i);
        utimensat(AT_FDCWD, f->paths[i], (struct timespec[]){old.st_atim, old.st_mtim}, 0);
    }

    assert_string_equal(name_of(f, first), "?");
    assert_string_equal(name_of(f, identify(f, 1, before)), "?");

    Binary *second = identify(f, 0, clock_wall());
    assert_false(build_id_equal(binary_build_id(second), &first_id));
    assert_string_equal(name_of(f, second), "Landmark");
}

static void test_deleted_file_is_held_and_then_let_go(void **state) {
    Fixture *f = fixture_or_skip(state);

    install(f, 0);
    Binary *binary = identify(f, 0, clock_wall());
    unlink(f->paths[0]);
    binary_set_stop_inspector(f->set);
    assert_string_equal(name_of(f, binary), "landmark");

    assert_int_equal(f->set->n_handles, 1);
    binary->identified->used -= 10 * NSEC_PER_SEC;
    binary_set_trim(f->set);
    assert_int_equal(f->set->n_handles, 0);

    _cleanup_free_ char *maps = nullptr;
    assert_int_equal(sysroot_read(&maps, "/proc/%d/maps", f->set->inspector.pid), 0);
    assert_null(strstr(maps, f->folder));
}

static void test_files_are_found_again_past_the_limit(void **state) {
    Fixture *f = fixture_or_skip(state);

    f->set->handles_max = 1;
    install(f, 0);
    capitalise_name(f);
    install(f, 1);
    Binary *a = identify(f, 0, clock_wall()), *b = identify(f, 1, clock_wall());
    assert_string_equal(name_of(f, a), "landmark");
    assert_string_equal(name_of(f, b), "Landmark");
    assert_int_equal(f->set->n_handles, 1);
}

static void test_inspector_has_nothing_and_comes_back(void **state) {
    _cleanup_free_ char *status = nullptr, *environment = nullptr;
    Fixture *f = fixture_or_skip(state);

    install(f, 0);
    Binary *binary = identify(f, 0, clock_wall());
    pid_t pid = f->set->inspector.pid;

    assert_int_equal(sysroot_read(&status, "/proc/%d/status", pid), 0);
    assert_non_null(strstr(status, "CapPrm:\t0000000000000000\n"));
    assert_non_null(strstr(status, "NoNewPrivs:\t1\nSeccomp:\t2\n"));
    assert_int_equal(sysroot_read(&environment, "/proc/%d/environ", pid), 0);
    assert_string_equal(environment, "");
    assert_int_not_equal(getsid(pid), getsid(0));

    kill(pid, SIGKILL);
    assert_string_equal(name_of(f, binary), "landmark");
    assert_int_not_equal(f->set->inspector.pid, pid);
}

/* Whatever these do to the inspector, the next good file has its names. */
static void test_damaged_files_cost_only_their_own_names(void **state) {
    Fixture *f = fixture_or_skip(state);
    const ElfW(Ehdr) header = *(const ElfW(Ehdr) *)f->program.data;
    uint64_t seed = 1;

    install(f, 0);
    install(f, 1);
    _cleanup_close_ int fd = open(f->paths[1], O_WRONLY);
    for (int round = 0; round < 60; round++) {
        uint64_t noise = random_next(&seed) >> random_next(&seed) % 64;
        size_t at = round % 2 ? random_next(&seed) % KIB
                              : header.e_shoff + random_next(&seed) % (header.e_shnum * 64U);

        assert_int_equal(pwrite(fd, &noise, 4, (off_t)at / 4 * 4), 4);
        assert_int_equal(ftruncate(fd, (off_t)(round < 55 ? f->program.size + round : at)), 0);
        name_of(f, identify(f, 1, clock_wall()));
    }
    assert_string_equal(name_of(f, identify(f, 0, clock_wall())), "landmark");
}

int main(int argc, char **argv) {
#define TEST(function) cmocka_unit_test_setup_teardown(function, setup, teardown)
    const struct CMUnitTest tests[] = {
        TEST(test_copies_share_their_contents),
        TEST(test_one_build_id_for_two_programs),
        TEST(test_rewritten_in_place),
        TEST(test_deleted_file_is_held_and_then_let_go),
        TEST(test_files_are_found_again_past_the_limit),
        TEST(test_inspector_has_nothing_and_comes_back),
        TEST(test_damaged_files_cost_only_their_own_names),
    };

    if (argc > 1 && streq(argv[1], INSPECTOR_COMMAND))
        return inspector_main(argc - 1, argv + 1);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
