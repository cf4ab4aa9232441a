#include "collectors/host/cgroup.h"
#include "tests/unit/tree.h"
#include "tests/unit/unit.h"

#define ROOT "/sys/fs/my cgroups"

static void put_cgroups(void) {
    tree_put("/proc/self", "mounts",
             "cgroup /sys/fs/v1 cgroup rw 0 0\n"
             "none /hidden cgroup2 rw 0 0\n"
             "none /sys/fs/my\\040cgroups cgroup2 rw 0 0");
    tree_put(ROOT, "cgroup.controllers", "");
    tree_put(ROOT, "system.slice/db.service/cpu.stat", "");
    tree_put(ROOT, "system.slice/_cpu.service/cpu.stat", "");
    tree_put(ROOT, "machine.slice/box.scope/system.slice/boxed.service/cpu.stat", "");
    tree_put(ROOT, "plain/system.slice/nested.service/cpu.stat", "");
    tree_put(ROOT, "user.slice/user@7.service/app.slice/db.service/cpu.stat", "");
    tree_put(ROOT, "user.slice/user@7.service/app.slice/mine.service/cpu.stat", "");
}

static void expect_unit(const char *unit, const char *expected) {
    _cleanup_free_ char *path = nullptr;

    assert_int_equal(cgroup_find_unit(unit, &path), expected ? 0 : -ENOENT);
    if (expected)
        assert_string_equal(path, expected);
}

static void test_units(void **state) {
    put_cgroups();
    expect_unit("db.service", "/system.slice/db.service");
    expect_unit("cpu.service", "/system.slice/_cpu.service");
    expect_unit("user.slice", "/user.slice");
    expect_unit("mine.service", "/user.slice/user@7.service/app.slice/mine.service");
    expect_unit("nested.service", "/plain/system.slice/nested.service");
    expect_unit("boxed.service", nullptr);
}

static void test_open(void **state) {
    assert_int_equal(cgroup_open("/"), -ENOMEDIUM);
    put_cgroups();
    assert_int_equal(cgroup_open("/system.slice/../.."), -EINVAL);
    assert_int_equal(cgroup_open("/none"), -ENOENT);
}

static void check_id(uint64_t id, const char *path, void *userdata) {
    _cleanup_close_ int fd = cgroup_open(path);
    struct stat status;

    assert_int_equal(fstat(fd, &status), 0);
    assert_int_equal(id, status.st_ino);
    ++*(int *)userdata;
}

static void test_walk(void **state) {
    int n = 0;

    put_cgroups();
    assert_int_equal(cgroup_walk(check_id, &n), 0);
    assert_int_equal(n, 16);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        tree_test(test_units),
        tree_test(test_open),
        tree_test(test_walk),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
