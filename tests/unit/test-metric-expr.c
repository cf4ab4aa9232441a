#include <math.h>

#include "common/buffer.h"
#include "common/metric-expr.h"
#include "tests/unit/unit.h"

/* "#on" is 1 and "#off" is 0. Every other name is unknown, and is noted. */
static double look_up(const char *name, void *userdata) {
    if (*name == '#')
        return streq(name, "#on");
    buffer_printf(userdata, "<%s>", name);
    return NAN;
}

static double evaluate(const char *text, Buffer *names) {
    _cleanup_(metric_expr_freep) MetricExpr *expr = nullptr;
    Error error;

    if (metric_expr_parse(text, &expr, &error) < 0)
        fail_msg("%s: %s", text, error.message);
    return metric_expr_evaluate(expr, look_up, names);
}

static void test_values(void **state) {
    static const struct {
        const char *text;
        double value;
    } cases[] = {
        {"1 + 2 * 3", 7},
        {"8 - 2 - 1", 5},
        {"8 / 2 / 2", 2},
        {"-2 * --3", -6},
        {"7.9 % 2.5", 1},
        {"1e3 + .5", 1000.5},
        {"5e-1-1", -0.5},
        {"1 + 1 > 1", 1},
        {"2 < 1", 0},
        {"2 | 4", 1},
        {"2 & 4", 1},
        {"2 ^ 4", 0},
        {"1 | 1 ^ 1", 1},
        {"1 ^ 1 & 0", 1},
        {"0 & 0 < 1", 0},
        {"min(1, 2)", 1},
        {"max (1, 2)", 2},
        {"d_ratio(1, 0)", 0},
        {"d_ratio(1, 4)", 0.25},
        {"1 + 1 if #ON else 3", 2},
        {"1 if #off else 2 if #off else 3", 3},
        {"1 / 0", NAN},
        {"1 % 0", NAN},
        {"NaN", NAN},
        {"max(a, 0)", NAN},
        {"d_ratio(a, 0)", NAN},
        {"1 if a > 0 else 1", NAN},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        _cleanup_(buffer_done) Buffer names = {};
        double value = evaluate(cases[i].text, &names);

        if (isnan(cases[i].value) ? !isnan(value) : value != cases[i].value)
            fail_msg("%s gives %g", cases[i].text, value);
    }
}

static void test_names(void **state) {
    static const char *const cases[][2] = {
        {"A.b:u-topdown\\-fe\\-bound", "<a.b:u><topdown-fe-bound>"},
        {"cpu@X\\,cmask\\=1@k/cpu@x\\,inv=1@", "<cpu@x,cmask=1@k><cpu@x,inv=1@>"},
        {"0x410fd493 + 1e9x + iffy + min", "<0x410fd493><1e9x><iffy><min>"},
        {"has_event( A ) + strcmp_cpuid_str(0x41)", "<has_event(a)><strcmp_cpuid_str(0x41)>"},
        {"a if #on else b", "<a>"},
        {"a if #on ^ 1 else b", "<b>"},
        {"a if c else b", "<c><a><b>"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        Buffer names = {};

        evaluate(cases[i][0], &names);
        _cleanup_free_ char *seen = buffer_take_string(&names);
        assert_string_equal(seen, cases[i][1]);
    }
}

static void assert_refused(const char *text, const char *why) {
    MetricExpr *expr;
    Error error;

    assert_true(metric_expr_parse(text, &expr, &error) < 0);
    if (!strstr(error.message, why))
        fail_msg("%.40s: %s", text, error.message);
}

static void test_refusals(void **state) {
    assert_refused("", "a number, a name or '(' at character 1");
    assert_refused("(1", "')' at character 3");
    assert_refused("1 2", "an operator at character 3");
    assert_refused("1 <= 2", "character 4");
    assert_refused("a if b", "'else'");
    assert_refused("min(1)", "','");
    assert_refused("sqrt(2)", "unknown function, sqrt()");
    assert_refused("has_event(", "a name");

    static const char *const units[] = {"(", "1+", "1 if 1 else ", "min("};
    for (size_t i = 0; i < ELEMENTSOF(units); i++) {
        Buffer text = {};

        for (int n = 0; n < 5000; n++)
            buffer_printf(&text, "%s", units[i]);
        _cleanup_free_ char *deep = buffer_take_string(&text);
        assert_refused(deep, "deep");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_values),
        cmocka_unit_test(test_names),
        cmocka_unit_test(test_refusals),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
