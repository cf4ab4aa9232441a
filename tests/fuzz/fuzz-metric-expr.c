/* The formulas of metrics. */

#include <math.h>

#include "common/alloc.h"
#include "common/metric-expr.h"

static double look_up(const char *name, void *userdata) {
    assert(*name);
    return *name == '#' ? (double)strlen(name) - 3 : NAN;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_free_ char *text = xstrndup((const char *)data, size);
    _cleanup_(metric_expr_freep) MetricExpr *expr = nullptr;
    Error error = {};

    if (metric_expr_parse(text, &expr, &error) < 0)
        assert(*error.message);
    else
        metric_expr_evaluate(expr, look_up, nullptr);
    return 0;
}
