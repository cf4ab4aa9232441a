#include "common/cgroup-path.h"
#include "tests/unit/unit.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OUTER "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"

static void test_names(void **state) {
    static const struct {
        const char *path, *unit, *container;
    } cases[] = {
        {"/", "", ""},
        {"", "", ""},
        {"/system.slice", "", ""},
        {"/system.slice/nginx.service", "nginx.service", ""},
        {"/system.slice/_cpu.service/worker", "cpu.service", ""},
        {"/user.slice/user-0.slice/user@0.service/app.slice/sync.service", "sync.service", ""},
        {"/system.slice/docker-" ID ".scope/system.slice/a.service", "docker-" ID ".scope", ID},
        {"/docker/" ID, "", ID},
        {"/docker/" ID "/system.slice/a.service", "", ID},
        {"/machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope", ID},
        {"/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", ""},
        {"/kubepods.slice/kubepods-pod1_2.slice/crio-" ID ".scope", "crio-" ID ".scope", ID},
        {"/kubepods/burstable/pod12-34/" ID, "", ID},
        {"/system.slice/k3s.service/kubepods-pod1.slice:cri-containerd:" ID, "k3s.service", ID},
        {"/docker/" OUTER "/kubelet/cri-containerd-" ID, "", ID},
        {"/docker/0" ID, "", ""},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        _cleanup_free_ char *unit = cgroup_path_unit(cases[i].path);
        _cleanup_free_ char *container = cgroup_path_container(cases[i].path);

        assert_string_equal(unit ?: "", cases[i].unit);
        assert_string_equal(container ?: "", cases[i].container);
    }
}

static void test_in_unit(void **state) {
    assert_true(cgroup_path_in_unit("/system.slice/a.service", "a.service"));
    assert_true(cgroup_path_in_unit("/system.slice/a.service/worker", "a.service"));
    assert_true(cgroup_path_in_unit("/system.slice/a.service", "system.slice"));
    assert_true(cgroup_path_in_unit("/user.slice/user@0.service/a.service", "user@0.service"));
    assert_true(cgroup_path_in_unit("/", "-.slice"));
    assert_false(cgroup_path_in_unit("/system.slice/aa.service", "a.service"));
    assert_false(cgroup_path_in_unit("/system.slice/a.service2", "a.service"));
    assert_false(cgroup_path_in_unit("/machine.slice/m.scope/a.service", "a.service"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_names),
        cmocka_unit_test(test_in_unit),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
