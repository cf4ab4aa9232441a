#include "common/host-info.h"

#include <inttypes.h>

#include "common/alloc.h"
#include "common/number.h"
#include "common/strv.h"
#include "common/text.h"

#define MIDR_VARIANT_AND_REVISION UINT64_C(0x00f0000f)

void host_info_done(HostInfo *host) {
    free(host->hostname);
    free(host->release);
    free(host->arch);
    free(host->cpu_description);
    free(host->cpuid);
    free(host->machine_id);
    free(host->boot_id);
    free(host->cpus);
    strv_free(host->packages);
    strv_free(host->dies);
    strv_free(host->cores);

    for (size_t i = 0; i < host->n_nodes; i++)
        free(host->nodes[i].cpus);
    free(host->nodes);

    for (size_t i = 0; i < host->n_caches; i++) {
        free(host->caches[i].type);
        free(host->caches[i].size);
        free(host->caches[i].cpus);
    }
    free(host->caches);

    for (size_t i = 0; i < host->n_pmus; i++) {
        free(host->pmus[i].name);
        free(host->pmus[i].cpus);
        free(host->pmus[i].cpuid);
        strv_free(host->pmus[i].caps);
    }
    free(host->pmus);
    *host = (HostInfo){};
}

/* On arm64, perf up to 6.1 knows a CPU by its id without the variant and revision. */
static void cpuid_add(json_t *object, const HostInfo *host, const char *cpuid) {
    uint64_t midr;

    json_object_set_new(object, "cpuid", text_to_json(cpuid));
    if (host->arch && streq(host->arch, "aarch64") && cpuid &&
        number_parse_u64(cpuid, 0, &midr) >= 0)
        json_object_set_new(object, "cpuid_masked",
                            json_sprintf("0x%016" PRIx64, midr & ~MIDR_VARIANT_AND_REVISION));
}

static json_t *id_to_json(int id) {
    return id < 0 ? json_null() : json_integer(id);
}

static json_t *lists_to_json(char *const *lists) {
    json_t *array = json_array();

    STRV_FOREACH(list, lists)
        json_array_append_new(array, text_to_json(*list));
    return array;
}

static json_t *topology_to_json(const HostInfo *host) {
    json_t *cpus = json_array(), *nodes = json_array();

    for (uint32_t i = 0; host->cpus && i < host->cpus_available; i++)
        json_array_append_new(cpus, json_pack("{sI so so so}", "cpu", (json_int_t)i, "core_id",
                                              id_to_json(host->cpus[i].core_id), "die_id",
                                              id_to_json(host->cpus[i].die_id), "socket_id",
                                              id_to_json(host->cpus[i].socket_id)));
    for (size_t i = 0; i < host->n_nodes; i++) {
        const HostNode *node = &host->nodes[i];

        json_array_append_new(nodes, json_pack("{sI so sI sI}", "id", (json_int_t)node->id, "cpus",
                                               text_to_json(node->cpus), "total_kb",
                                               (json_int_t)node->total_kb, "free_kb",
                                               (json_int_t)node->free_kb));
    }
    return json_pack("{so so so so so}", "packages", lists_to_json(host->packages), "dies",
                     lists_to_json(host->dies), "cores", lists_to_json(host->cores), "nodes", nodes,
                     "cpus", cpus);
}

static json_t *cache_to_json(const HostCache *cache) {
    return json_pack("{sI so so sI sI sI so}", "level", (json_int_t)cache->level, "type",
                     text_to_json(cache->type), "size", text_to_json(cache->size), "line_size",
                     (json_int_t)cache->line_size, "sets", (json_int_t)cache->sets, "ways",
                     (json_int_t)cache->ways, "cpus", text_to_json(cache->cpus));
}

static json_t *pmu_to_json(const HostInfo *host, const HostPmu *pmu) {
    json_t *caps = json_object();
    json_t *object = json_pack(
        "{so so sb}", "name", text_to_json(pmu->name), "type",
        pmu->type == PMU_TYPE_UNKNOWN ? json_null() : json_integer(pmu->type), "core", pmu->core);

    if (pmu->core) {
        json_object_set_new(object, "cpus", text_to_json(pmu->cpus));
        cpuid_add(object, host, pmu->cpuid);
    }
    for (char **cap = pmu->caps; cap && cap[0] && cap[1]; cap += 2)
        json_object_set_new(caps, cap[0], text_to_json(cap[1]));
    json_object_set_new(object, "caps", caps);
    return object;
}

json_t *host_info_to_json(const HostInfo *host) {
    json_t *object = json_object(), *caches = json_array(), *pmus = json_array();

    for (size_t i = 0; i < host->n_caches; i++)
        json_array_append_new(caches, cache_to_json(&host->caches[i]));
    for (size_t i = 0; i < host->n_pmus; i++)
        json_array_append_new(pmus, pmu_to_json(host, &host->pmus[i]));

    json_object_set_new(object, "hostname", text_to_json(host->hostname));
    json_object_set_new(object, "release", text_to_json(host->release));
    json_object_set_new(object, "machine_id", text_to_json(host->machine_id));
    json_object_set_new(object, "boot_id", text_to_json(host->boot_id));
    json_object_set_new(object, "arch", text_to_json(host->arch));
    json_object_set_new(object, "e_machine", json_integer(host->e_machine));
    json_object_set_new(object, "e_flags", json_integer(host->e_flags));
    json_object_set_new(object, "cpu_description", text_to_json(host->cpu_description));
    cpuid_add(object, host, host->cpuid);
    json_object_set_new(object, "memory_kb", json_integer((json_int_t)host->memory_kb));
    json_object_set_new(object, "cpus_available", json_integer(host->cpus_available));
    json_object_set_new(object, "cpus_online", json_integer(host->cpus_online));
    json_object_set_new(object, "packages", json_integer((json_int_t)strv_length(host->packages)));
    json_object_set_new(object, "dies", json_integer((json_int_t)strv_length(host->dies)));
    json_object_set_new(object, "cores", json_integer((json_int_t)strv_length(host->cores)));
    json_object_set_new(object, "numa_nodes", json_integer((json_int_t)host->n_nodes));
    json_object_set_new(object, "topology", topology_to_json(host));
    json_object_set_new(object, "caches", caches);
    json_object_set_new(object, "pmus", pmus);
    return object;
}
