#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include "common/io.h"
#include "daemon/store/retention.h"
#include "tests/unit/unit.h"

#define DAY NSEC_PER_DAY

static const StoreClock now = {.wall = 20000 * DAY, .steady = 3 * DAY};
static const StoreSpace roomy = {.max_use = UINT64_MAX};

/* A window of 1M for each of the last `n` minutes. */
static Shelf *shelf_of_minutes(const char *name, uint64_t n, Shelf *next) {
    Shelf *shelf = shelf_new(name);

    for (uint64_t age = NSEC_PER_MINUTE; age <= n * NSEC_PER_MINUTE; age += NSEC_PER_MINUTE)
        shelf_put(shelf, &(StoredWindow){.start_wall = now.wall - age,
                                         .end_wall = now.wall - age + NSEC_PER_MINUTE,
                                         .start = (int64_t)(now.steady - age),
                                         .size = MIB});
    shelf_sort(shelf);
    shelf->next = next;
    return shelf;
}

/* Returns how many windows the first shelf is left with. */
static size_t evict(Shelf *shelves, StoreSpace space, StoreClock clock) {
    for (Eviction next; (next = retention_pick(shelves, space, clock)).window;) {
        space.free += next.window->size;
        shelf_remove(next.shelf, next.window);
    }
    return shelves->by_start.count;
}

static void test_keep_for_needs_both_clocks(void **state) {
    Shelf *shelf = shelf_of_minutes("a", 10000, nullptr);

    shelf->rules.keep_for = 5 * DAY - 1;
    assert_int_equal(evict(shelf, roomy, (StoreClock){now.wall, NSEC_PER_MINUTE}), 10000);
    assert_int_equal(evict(shelf, roomy, now), 5 * 1440);

    /* A step of a year in either direction, or as long a suspend. */
    assert_int_equal(evict(shelf, roomy, (StoreClock){now.wall + 365 * DAY, now.steady}), 5 * 1440);
    assert_int_equal(evict(shelf, roomy, (StoreClock){now.wall - 365 * DAY, now.steady}), 5 * 1440);

    /* The windows still age, whatever the wall clock says. */
    assert_int_equal(evict(shelf, roomy, (StoreClock){DAY, now.steady + DAY}), 4 * 1440);
    shelf_free(shelf);
}

static void test_clock_that_is_wrong_at_boot_expires_nothing(void **state) {
    Shelf *shelf = shelf_new("a");

    shelf->rules.keep_for = 7 * DAY;
    shelf_put(shelf, &(StoredWindow){now.wall, now.wall + 1, MIB, .start = -365 * (int64_t)DAY});
    assert_int_equal(evict(shelf, roomy, (StoreClock){now.wall + 365 * DAY, NSEC_PER_MINUTE}), 1);
    assert_int_equal(evict(shelf, roomy, (StoreClock){now.wall + DAY, DAY}), 1);
    assert_int_equal(evict(shelf, roomy, (StoreClock){now.wall + 8 * DAY, 8 * DAY}), 0);
    shelf_free(shelf);
}

static void test_max_use_takes_the_oldest_of_all_shelves(void **state) {
    Shelf *b = shelf_of_minutes("b", 30, nullptr), *a = shelf_of_minutes("a", 100, b);

    assert_int_equal(evict(a, (StoreSpace){.max_use = 80 * MIB}, now), 50);
    assert_int_equal(b->use, 30 * MIB);

    a->windows->state = WINDOW_STATE_OPEN;
    assert_int_equal(evict(a, (StoreSpace){}, now), 1);
    assert_int_equal(a->windows->state, WINDOW_STATE_OPEN);
    shelf_free(a);
    shelf_free(b);
}

static void test_keep_free_spares_incidents_and_the_newest_hour(void **state) {
    Shelf *incidents = shelf_of_minutes("incidents", 500, nullptr);
    Shelf *shelf = shelf_of_minutes("a", 200, incidents);

    incidents->rules.max_use = 400 * MIB;
    assert_int_equal(evict(shelf, roomy, now), 200);
    assert_int_equal(evict(shelf, (StoreSpace){UINT64_MAX, 30 * MIB, 20 * MIB}, now), 190);

    /* However long the disk stays full. */
    StoreClock later = {now.wall + DAY, now.steady + DAY};
    assert_int_equal(evict(shelf, (StoreSpace){UINT64_MAX, UINT64_MAX, 0}, later), 61);
    assert_int_equal(incidents->use, 400 * MIB);
    shelf_free(shelf);
    shelf_free(incidents);
}

static void test_only_our_spelling_is_a_name(void **state) {
    static const char *const others[] = {
        "20270131T031200.250Z.perf.data.bak",
        "20270131T031200.25Z.perf.data",
        "20270231T031200.250Z.perf.data",
        "20270131T031200.250Z.PERF.DATA",
        "perf.data",
    };
    WindowFileKind kind;
    uint64_t start;

    assert_true(window_name_parse("20270131T031200.250Z.journal", &start, &kind));
    assert_int_equal(start, UINT64_C(1801365120250) * NSEC_PER_MSEC);
    assert_int_equal(kind, WINDOW_JOURNAL);
    for (size_t i = 0; i < ELEMENTSOF(others); i++)
        assert_false(window_name_parse(others[i], &start, &kind));
}

static int produce_text(void *text, int out_fd, FinishResult *ret, Error *error) {
    *ret = (FinishResult){.end_wall = now.wall};
    return io_write_all(out_fd, text, strlen(text));
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk) {
    return remove(path);
}

static void test_clock_that_repeats_itself_overwrites_nothing(void **state) {
    _cleanup_(buffer_done) Buffer text = {};
    char root[] = "/tmp/tacho-store-XXXXXX", first[] = "first", second[] = "second";
    uint64_t starts[] = {now.wall, now.wall};
    Error error;

    assert_non_null(mkdtemp(root));
    assert_int_equal(window_publish(root, "a", now.wall, produce_text, first, &error), 0);
    assert_int_equal(window_publish(root, "a", now.wall, produce_text, second, &error), -EEXIST);

    for (size_t i = 0; i < ELEMENTSOF(starts); i++) {
        _cleanup_close_ int fd = window_begin(root, "a", &starts[i], &error);
        _cleanup_free_ char *journal = window_path(root, "a", starts[i], WINDOW_JOURNAL);

        assert_int_equal(starts[i], now.wall + (i + 1) * NSEC_PER_MSEC);
        assert_true(fd >= 0);
        assert_int_equal(window_claim(journal), -EWOULDBLOCK);
    }

    _cleanup_free_ char *path = window_path(root, "a", now.wall, WINDOW_FINISHED);
    assert_int_equal(io_read_file(AT_FDCWD, path, KIB, &text), 0);
    assert_string_equal(text.data, first);
    assert_int_equal(nftw(root, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

static void test_clock_that_is_behind_keeps_the_order(void **state) {
    char root[] = "/tmp/tacho-store-XXXXXX";
    uint64_t first = (store_clock_now().wall / DAY + 2) * DAY, expected = first;
    Shelf *shelf = shelf_new("a");
    const StoredWindow *window;

    assert_non_null(mkdtemp(root));
    assert_int_equal(shelf_folder_make(root, "a", nullptr), 0);
    for (uint64_t i = 0; i < 20; i++) {
        _cleanup_free_ char *path =
            window_path(root, "a", first + i * 7 % 20 * DAY, WINDOW_FINISHED);

        assert_int_equal(mknod(path, S_IFREG | 0600, 0), 0);
    }

    assert_int_equal(shelf_read_folder(shelf, root, store_clock_now()), 0);
    shelf_sort(shelf);
    for (window = shelf->windows; window; window = window->next, expected += DAY)
        assert_int_equal(window->start_wall, expected);
    assert_int_equal(expected, first + 20 * DAY);
    shelf_free(shelf);
    assert_int_equal(nftw(root, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_keep_for_needs_both_clocks),
        cmocka_unit_test(test_clock_that_is_wrong_at_boot_expires_nothing),
        cmocka_unit_test(test_max_use_takes_the_oldest_of_all_shelves),
        cmocka_unit_test(test_keep_free_spares_incidents_and_the_newest_hour),
        cmocka_unit_test(test_only_our_spelling_is_a_name),
        cmocka_unit_test(test_clock_that_repeats_itself_overwrites_nothing),
        cmocka_unit_test(test_clock_that_is_behind_keeps_the_order),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
