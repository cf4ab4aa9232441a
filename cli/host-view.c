#include "cli/host-view.h"

#include <stdio.h>

#include "cli/view.h"
#include "common/alloc.h"
#include "common/buffer.h"
#include "common/size.h"
#include "common/text.h"

void host_view_topology(const json_t *host) {
    long long packages = number_of(host, "packages"), dies = number_of(host, "dies"),
              cores = number_of(host, "cores"), cpus = number_of(host, "cpus_online");
    const json_t *nodes = json_object_get(json_object_get(host, "topology"), "nodes"), *node;
    char size[SIZE_TEXT_MAX], die_text[32] = "";
    size_t i;

    if (dies > 0)
        snprintf(die_text, sizeof(die_text), "%lld die%s, ", dies, plural(dies));
    print_row("Topology", "%lld package%s, %s%lld core%s, %lld CPU%s online", packages,
              plural(packages), die_text, cores, plural(cores), cpus, plural(cpus));

    if (number_of(host, "memory_kb") > 0)
        print_row("Memory", "%s", size_format(number_of(host, "memory_kb") * KIB, size));
    json_array_foreach(nodes, i, node) {
        bool sized = number_of(node, "total_kb") > 0;

        print_row(i == 0 ? "NUMA nodes" : "", "%lld: CPUs %s%s%s", number_of(node, "id"),
                  *text_of(node, "cpus") ? text_of(node, "cpus") : "none", sized ? ", " : "",
                  sized ? size_format(number_of(node, "total_kb") * KIB, size) : "");
    }
}

static void print_caches(const json_t *caches) {
    _cleanup_json_ json_t *counts = json_object();
    const char *label = "Caches", *kind;
    json_t *value;
    size_t i;

    json_array_foreach(caches, i, value) {
        const char *size = json_string_value(json_object_get(value, "size"));
        _cleanup_free_ char *key = xasprintf("L%lld %s%s%s", number_of(value, "level"),
                                             text_of(value, "type"), size ? " " : "", size ?: "");

        json_object_set_new(counts, key, json_integer(number_of(counts, key) + 1));
    }
    json_object_foreach(counts, kind, value)
        print_row(TAKE_VALUE(label, ""), "%lld x %s", json_integer_value(value), kind);
}

static void print_pmus(const json_t *host) {
    _cleanup_(buffer_done) Buffer others = {};
    const json_t *pmu;
    bool has_core = false;
    size_t i;

    json_array_foreach(json_object_get(host, "pmus"), i, pmu) {
        if (!json_is_true(json_object_get(pmu, "core"))) {
            buffer_printf(&others, "%s%s", others.size > 0 ? " " : "", text_of(pmu, "name"));
            continue;
        }
        print_row("Core PMU", "%s, on CPUs %s (%s)", text_of(pmu, "name"), text_of(pmu, "cpus"),
                  text_of(pmu, "cpuid"));
        print_row("  Topdown", "%s: %s", text_of(pmu, "topdown"), text_of(pmu, "topdown_reason"));
        has_core = true;
    }
    if (!has_core) {
        print_row("Core PMU", "none");
        print_row("  Topdown", "unavailable: sysfs lists no hardware counters");
    }
    if (others.size > 0)
        print_row("Other PMUs", "%s", (char *)others.data);
}

void host_view_identity(const json_t *host) {
    print_row("Host", "%s", text_of(host, "hostname"));
    print_row("Kernel", "%s", text_of(host, "release"));
    print_row("Architecture", "%s (e_machine %lld)", text_of(host, "arch"),
              number_of(host, "e_machine"));
    if (json_is_string(json_object_get(host, "cpu_description")))
        print_row("CPU", "%s", text_of(host, "cpu_description"));
}

void host_view(const json_t *host) {
    const json_t *kind;
    size_t i;

    host_view_identity(host);
    json_array_foreach(json_object_get(host, "cpu_kinds"), i, kind)
        print_row(i == 0 ? "CPU id" : "", "%s, on CPUs %s", text_of(kind, "cpuid"),
                  text_of(kind, "cpus"));

    host_view_topology(host);
    print_caches(json_object_get(host, "caches"));
    print_pmus(host);
}

void host_view_events(const json_t *events) {
    const char *key;
    json_t *event, *value;
    size_t i;

    json_array_foreach(events, i, event) {
        _cleanup_free_ char *name = text_escape(text_of(event, "name"));

        puts(name);
        json_object_foreach(event, key, value) {
            if (json_is_integer(value))
                printf("  %-16s%lld\n", key, json_integer_value(value));
            else if (!streq(key, "name"))
                printf("  %-16s%s\n", key, json_string_value(value));
        }
    }
}
