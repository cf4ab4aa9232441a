#include <math.h>

#include "collectors/pmu/pmu.h"
#include "common/alloc.h"
#include "common/strv.h"
#include "common/sysroot.h"

static bool is_attribute(const char *name) {
    return endswith(name, ".scale") || endswith(name, ".unit") || endswith(name, ".per-pkg") ||
           endswith(name, ".snapshot");
}

static char **names_in(const Pmu *pmu, const char *folder) {
    char **names = nullptr;

    if (!pmu->directory || sysroot_list(&names, "%s/%s", pmu->directory, folder) < 0)
        return nullptr;

    char **kept = names;
    STRV_FOREACH(name, names) {
        if (is_attribute(*name))
            free(*name);
        else
            *kept++ = *name;
    }
    *kept = nullptr;
    return names;
}

char **pmu_event_names(const Pmu *pmu) {
    return names_in(pmu, "events");
}

char **pmu_format_names(const Pmu *pmu) {
    return names_in(pmu, "format");
}

/* The name as sysfs spells it, or nullptr. */
static char *event_find(const Pmu *pmu, const char *name) {
    _cleanup_(strv_freep) char **names = pmu_event_names(pmu);

    STRV_FOREACH(known, names)
        if (strcasecmp(*known, name) == 0)
            return xstrdup(*known);
    return nullptr;
}

bool pmu_has_event(const Pmu *pmu, const char *name) {
    _cleanup_free_ char *found = event_find(pmu, name);

    return found;
}

/* tacho never leaves the C locale, so the decimal point is the kernel's. */
static int scale_read(const Pmu *pmu, const char *name, double *ret) {
    _cleanup_free_ char *text = nullptr;
    char *end;

    int r = sysroot_read(&text, "%s/events/%s.scale", pmu->directory, name);
    if (r < 0)
        return r == -ENOENT ? 0 : r;

    *ret = strtod(text, &end);
    return *end || end == text || !isfinite(*ret) ? -EINVAL : 0;
}

int pmu_event_read(const Pmu *pmu, const char *name, PmuEvent *ret, Error *error) {
    _cleanup_(pmu_event_done) PmuEvent event = {.scale = 1};
    _cleanup_free_ char *found = event_find(pmu, name);
    if (!found)
        return error_set(error, -ENOENT, "the PMU %s has no event %s", pmu->name, name);

    int r = sysroot_read(&event.terms, "%s/events/%s", pmu->directory, found);
    if (r < 0)
        return error_set(error, r, "cannot read %s/events/%s: %m", pmu->directory, found);
    r = scale_read(pmu, found, &event.scale);
    if (r < 0)
        return error_set(error, r, "cannot read %s/events/%s.scale as a number: %m", pmu->directory,
                         found);

    sysroot_read(&event.unit, "%s/events/%s.unit", pmu->directory, found);
    *ret = TAKE_STRUCT(event);
    return 0;
}

void pmu_event_done(PmuEvent *event) {
    free(event->terms);
    free(event->unit);
    *event = (PmuEvent){};
}
