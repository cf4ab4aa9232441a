/* A pmu-events folder, from its files to a plan. Form feeds divide the input into the mapfile, the
 * standard entries and a model's entries. */

#include "collectors/topdown/topdown-choice.h"
#include "common/perfdata/topdown-plan.h"
#include "tests/unit/tree.h"

static PmuList pmus;

static void host_remove(void) {
    tree_teardown(nullptr);
}

static void host_make(void) {
    if (tree_setup(nullptr) < 0)
        abort();
    atexit(host_remove);
    tree_put("/proc", "cpuinfo", "vendor_id : GenuineIntel\ncpu family : 6\nmodel : 85");
    tree_put("/sys/devices", "system/cpu/online", "0");
    tree_put("/sys/devices", "cpu/type", "4");
    tree_put("/sys/devices", "cpu/format/event", "config:0-7");
    tree_put("/sys/devices", "cpu/format/umask", "config:8-15");
    tree_put("/sys/devices", "cpu/events/slots", "event=0,umask=4");
    if (pmu_list_load(&pmus, nullptr) < 0)
        abort();
}

/* Whatever the tables hold, a reader must accept the plan that comes of them. */
static void check_plan(const TopdownRecipe *recipe) {
    _cleanup_(topdown_plan_freep) TopdownPlan *plan = nullptr;
    json_t *json = json_pack("{s:i, s:s, s:s, s:s}", "version", TOPDOWN_PLAN_VERSION, "mechanism",
                             "", "reason", "", "scope", "");

    json_object_update(json, recipe->json);
    _cleanup_free_ char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    if (topdown_plan_parse(text, strlen(text), &plan, nullptr) < 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static char all[] = "all", *metrics[] = {all, nullptr};
    _cleanup_free_ char *text = xstrndup((const char *)data, size);
    _cleanup_(topdown_choice_done) TopdownChoice choice = {};
    TopdownScope scope;
    char *rest = text;

    if (!tree_root)
        host_make();
    if (strstr(text, ".."))
        return -1;

    tree_put("/x86", "mapfile.csv", strsep(&rest, "\f"));
    tree_put("/x86", "standard.json", strsep(&rest, "\f") ?: "[]");
    tree_put("/x86", "model/metrics.json", rest ?: "[]");

    Sampling sampling = {.metric_tables = tree_root, .metrics = metrics};
    topdown_scope_init(&scope, &sampling, 0);
    if (topdown_choice_init(&choice, &scope, &pmus, &pmus.pmus[0], nullptr) >= 0)
        check_plan(&choice.candidates[0].recipe);
    return 0;
}
