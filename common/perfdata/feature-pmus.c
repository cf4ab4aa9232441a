/* Four features each hold a part of what is known about a PMU, and are joined by its name. */

#include "common/alloc.h"
#include "common/perfdata/feature.h"
#include "common/strv.h"

HostPmu *feature_find_pmu(HostInfo *host, const char *name) {
    for (size_t i = 0; i < host->n_pmus; i++)
        if (streq(host->pmus[i].name, name))
            return &host->pmus[i];
    if (host->n_pmus >= PMUS_MAX)
        return nullptr;

    HostPmu *pmu = ARRAY_APPEND(host->pmus, host->n_pmus);
    pmu->name = xstrdup(name);
    pmu->type = PMU_TYPE_UNKNOWN;
    pmu->core = streq(name, "cpu");
    return pmu;
}

static HostPmu *pmu_take(Cursor *in, HostInfo *host) {
    _cleanup_free_ char *name = feature_take_string(in);
    HostPmu *pmu = in->overrun ? nullptr : feature_find_pmu(host, name);

    in->overrun = !pmu;
    return pmu;
}

static uint32_t pmu_count_take(Cursor *in) {
    uint32_t n = feature_take_count(in, 2 * sizeof(uint32_t));

    if (n > PMUS_MAX)
        in->overrun = true;
    return in->overrun ? 0 : n;
}

static uint32_t pmus_count(const HostInfo *host, bool (*wanted)(const HostPmu *pmu)) {
    uint32_t n = 0;

    for (size_t i = 0; i < host->n_pmus; i++)
        n += wanted(&host->pmus[i]);
    return n;
}

bool pmu_mappings_encode(const PerfHeader *header, Buffer *out) {
    buffer_put_u32(out, header->host.n_pmus);
    for (size_t i = 0; i < header->host.n_pmus; i++) {
        buffer_put_u32(out, header->host.pmus[i].type);
        feature_put_string(out, header->host.pmus[i].name);
    }
    return header->host.n_pmus > 0;
}

void pmu_mappings_decode(Cursor *in, PerfHeader *header) {
    for (uint32_t n = pmu_count_take(in); n > 0; n--) {
        uint32_t type = cursor_u32(in);
        HostPmu *pmu = pmu_take(in, &header->host);

        if (pmu)
            pmu->type = type;
    }
}

static bool pmu_is_core(const HostPmu *pmu) {
    return pmu->core && pmu->cpus;
}

bool hybrid_topology_encode(const PerfHeader *header, Buffer *out) {
    uint32_t n = pmus_count(&header->host, pmu_is_core);

    buffer_put_u32(out, n);
    for (size_t i = 0; i < header->host.n_pmus; i++)
        if (pmu_is_core(&header->host.pmus[i])) {
            feature_put_string(out, header->host.pmus[i].name);
            feature_put_string(out, header->host.pmus[i].cpus);
        }
    return n > 1;
}

void hybrid_topology_decode(Cursor *in, PerfHeader *header) {
    for (uint32_t n = pmu_count_take(in); n > 0; n--) {
        HostPmu *pmu = pmu_take(in, &header->host);

        if (pmu) {
            pmu->core = true;
            free(pmu->cpus);
            pmu->cpus = feature_take_string(in);
        }
    }
}

static void caps_put(Buffer *out, char *const *caps) {
    buffer_put_u32(out, strv_length(caps) / 2);
    STRV_FOREACH(text, caps)
        feature_put_string(out, *text);
}

static char **caps_take(Cursor *in) {
    return feature_take_strings(in, 2 * (size_t)feature_take_count(in, 2 * sizeof(uint32_t)));
}

/* Takes `caps`. */
static void pmu_set_caps(HostPmu *pmu, char **caps) {
    strv_free(pmu ? TAKE_VALUE(pmu->caps, caps) : caps);
}

bool cpu_pmu_caps_encode(const PerfHeader *header, Buffer *out) {
    for (size_t i = 0; i < header->host.n_pmus; i++)
        if (streq(header->host.pmus[i].name, "cpu")) {
            caps_put(out, header->host.pmus[i].caps);
            return strv_length(header->host.pmus[i].caps) > 0;
        }
    return false;
}

void cpu_pmu_caps_decode(Cursor *in, PerfHeader *header) {
    _cleanup_(strv_freep) char **caps = caps_take(in);

    if (*caps)
        pmu_set_caps(feature_find_pmu(&header->host, "cpu"), TAKE_PTR(caps));
}

static bool pmu_has_listed_caps(const HostPmu *pmu) {
    return strv_length(pmu->caps) > 0 && !streq(pmu->name, "cpu");
}

static void pmu_caps_put(const HostInfo *host, bool core, Buffer *out) {
    for (size_t i = 0; i < host->n_pmus; i++)
        if (pmu_has_listed_caps(&host->pmus[i]) && host->pmus[i].core == core) {
            caps_put(out, host->pmus[i].caps);
            feature_put_string(out, host->pmus[i].name);
        }
}

bool pmu_caps_encode(const PerfHeader *header, Buffer *out) {
    uint32_t n = pmus_count(&header->host, pmu_has_listed_caps);

    buffer_put_u32(out, n);
    pmu_caps_put(&header->host, true, out);
    pmu_caps_put(&header->host, false, out);
    return n > 0;
}

void pmu_caps_decode(Cursor *in, PerfHeader *header) {
    for (uint32_t n = pmu_count_take(in); n > 0; n--) {
        char **caps = caps_take(in);

        pmu_set_caps(pmu_take(in, &header->host), caps);
    }
}
