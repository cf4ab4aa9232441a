#include "common/cpuset.h"
#include "common/number.h"
#include "common/text.h"
#include "common/u64map.h"
#include "tests/unit/unit.h"

static void test_u64map_agrees_with_an_array(void **state) {
    _cleanup_(u64map_done) U64Map map = {};
    uint64_t model[500] = {}, seed = 1;

    for (int i = 0; i < 50000; i++) {
        uint64_t key = random_next(&seed) % ELEMENTSOF(model);

        assert_int_equal(u64map_get(&map, key), model[key]);
        model[key] = random_next(&seed) % 3;
        if (model[key])
            u64map_put(&map, key, model[key]);
        else
            u64map_remove(&map, key);
    }
}

static void test_cpuset_round_trip(void **state) {
    CpuSet set;

    assert_int_equal(cpuset_parse(" 8, 0-3,63 - 65,8191\n", &set), 0);
    _cleanup_free_ char *text = cpuset_format(&set);
    assert_string_equal(text, "0-3,8,63-65,8191");
    assert_int_equal(cpuset_count(&set), 9);
    assert_int_equal(cpuset_parse("3-1", &set), -EINVAL);
    assert_int_equal(cpuset_parse("0-8192", &set), -ERANGE);
}

static void test_numbers(void **state) {
    uint64_t value;

    assert_int_equal(number_parse_u64("010", 0, &value), 0);
    assert_int_equal(value, 10);
    assert_int_equal(number_parse_u64("0X1f", 0, &value), 0);
    assert_int_equal(value, 31);
    assert_int_equal(number_parse_u64("-1", 0, &value), -EINVAL);
    assert_int_equal(number_parse_u64("18446744073709551616", 0, &value), -ERANGE);
}

static void test_text_stays_text(void **state) {
    _cleanup_free_ char *text = text_escape("é\033[2J\xc2\x9b\xff\n");

    assert_string_equal(text, "é\\x1b[2J\\xc2\\x9b\\xff\\x0a");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_u64map_agrees_with_an_array),
        cmocka_unit_test(test_cpuset_round_trip),
        cmocka_unit_test(test_numbers),
        cmocka_unit_test(test_text_stays_text),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
