#include "collectors/pmu/pmu.h"

#include "collectors/host/architecture.h"
#include "collectors/host/cpu-id.h"
#include "collectors/host/host.h"
#include "common/alloc.h"
#include "common/strv.h"
#include "common/sysroot.h"

#define PMU_DIRECTORY "/sys/bus/event_source/devices"

/* Where the entries above lead. A captured tree may have kept only these. */
#define DEVICE_DIRECTORY "/sys/devices"

static void pmu_done(Pmu *pmu) {
    free(pmu->name);
    free(pmu->directory);
    free(pmu->cpuid);
    strv_free(pmu->caps);
}

static int pmu_read_cpus(Pmu *pmu, const CpuSet *online) {
    int r = sysroot_read_cpus(&pmu->cpus, "%s/cpus", pmu->directory);
    if (r >= 0) {
        pmu->core = true;
        cpuset_intersect(&pmu->cpus, online);
        return 0;
    }
    if (r != -ENOENT)
        return r;

    if (streq(pmu->name, "cpu") || streq(pmu->name, "cpum_cf")) {
        pmu->core = true;
        pmu->cpus = *online;
    } else {
        sysroot_read_cpus(&pmu->cpus, "%s/cpumask", pmu->directory);
    }
    return 0;
}

static void pmu_read_caps(Pmu *pmu) {
    _cleanup_(strv_freep) char **names = nullptr;

    sysroot_list(&names, "%s/caps", pmu->directory);
    STRV_FOREACH(name, names) {
        _cleanup_free_ char *value = nullptr;

        if (sysroot_read(&value, "%s/caps/%s", pmu->directory, *name) >= 0) {
            strv_append(&pmu->caps, *name);
            strv_append(&pmu->caps, value);
        }
    }
}

static int pmu_list_add(PmuList *list, const char *parent, const char *name, const CpuSet *online,
                        Error *error) {
    _cleanup_(pmu_done) Pmu pmu = {
        .name = xstrdup(name),
        .directory = xasprintf("%s/%s", parent, name),
    };
    int type = -1;

    int r = pmu_read_cpus(&pmu, online);
    if (r < 0)
        return error_set(error, r, "cannot read %s/cpus as a list of CPUs: %m", pmu.directory);

    /* A driver may be unloading, and no fault of an uncore PMU is a reason to stop sampling. */
    r = sysroot_read_int(&type, "%s/type", pmu.directory);
    if (r < 0 && !pmu.core)
        return 0;
    if (r < 0 && r != -ENOENT)
        return error_set(error, r, "cannot read %s/type as a number: %m", pmu.directory);

    pmu.type = type < 0 ? PMU_TYPE_UNKNOWN : (uint32_t)type;
    pmu_read_caps(&pmu);
    if (pmu.core) {
        pmu.cpuid = cpu_id_read(architecture_detect().e_machine, &pmu.cpus, CPU_ID_TABLES);
        list->n_cores++;
    }
    *ARRAY_APPEND(list->pmus, list->n_pmus) = TAKE_STRUCT(pmu);
    return 0;
}

static int pmu_compare(const void *left, const void *right) {
    const Pmu *a = left, *b = right;

    if (a->core != b->core)
        return a->core ? -1 : 1;

    /* As unsigned numbers, so that a PMU whose CPUs are all offline comes last. */
    unsigned first_a = cpuset_next(&a->cpus, 0), first_b = cpuset_next(&b->cpus, 0);
    return a->core && first_a != first_b ? CMP(first_a, first_b) : strverscmp(a->name, b->name);
}

int pmu_list_load(PmuList *ret, Error *error) {
    _cleanup_(pmu_list_done) PmuList list = {};
    _cleanup_(strv_freep) char **names = nullptr;
    CpuSet online = {};

    const char *parent =
        sysroot_is_live() || sysroot_exists(PMU_DIRECTORY) ? PMU_DIRECTORY : DEVICE_DIRECTORY;
    int r = sysroot_list(&names, "%s", parent);
    if (r < 0 && r != -ENOENT)
        return error_set(error, r, "cannot list the PMUs in %s: %m", parent);

    r = names ? host_online_cpus(&online) : 0;
    if (r < 0)
        return error_set(error, r, "cannot tell which CPUs the PMUs have online: %m");

    STRV_FOREACH(name, names) {
        r = pmu_list_add(&list, parent, *name, &online, error);
        if (r < 0)
            return r;
    }
    if (list.n_pmus > 0)
        qsort(list.pmus, list.n_pmus, sizeof(Pmu), pmu_compare);
    *ret = TAKE_STRUCT(list);
    return 0;
}

void pmu_list_done(PmuList *list) {
    for (size_t i = 0; i < list->n_pmus; i++)
        pmu_done(&list->pmus[i]);
    free(list->pmus);
    *list = (PmuList){};
}

const Pmu *pmu_list_find(const PmuList *list, const char *name) {
    for (size_t i = 0; i < list->n_pmus; i++)
        if (streq(list->pmus[i].name, name))
            return &list->pmus[i];
    return nullptr;
}

const char *pmu_cap(const Pmu *pmu, const char *name) {
    for (char **cap = pmu->caps; cap && *cap; cap += 2)
        if (streq(cap[0], name))
            return cap[1];
    return nullptr;
}
