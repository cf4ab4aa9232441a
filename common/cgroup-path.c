#include "common/cgroup-path.h"

#include "common/alloc.h"

#define CONTAINER_ID_LENGTH 64

typedef struct Component {
    const char *at;
    size_t size;
} Component;

/* Start with the path and a size of 0. */
static bool component_next(Component *component) {
    component->at += component->size;
    component->at += strspn(component->at, "/");
    component->size = strcspn(component->at, "/");
    return component->size > 0;
}

static bool component_ends(Component component, const char *suffix) {
    size_t n = strlen(suffix);

    return component.size > n && memcmp(component.at + component.size - n, suffix, n) == 0;
}

/* systemd puts "_" before a name that could be taken for one of the kernel's files. */
static Component component_unescape(Component component) {
    return *component.at == '_' ? (Component){component.at + 1, component.size - 1} : component;
}

static bool component_is_unit(Component component) {
    static const char *const suffixes[] = {".service", ".scope", ".socket", ".mount", ".swap"};

    for (size_t i = 0; i < ELEMENTSOF(suffixes); i++)
        if (component_ends(component, suffixes[i]))
            return true;
    return false;
}

/* Runtimes spell it "ID", "RUNTIME-ID", "RUNTIME-ID.scope" or "SLICE:RUNTIME:ID". */
static const char *component_container_id(Component component) {
    if (component_ends(component, ".scope"))
        component.size -= strlen(".scope");
    if (component.size < CONTAINER_ID_LENGTH)
        return nullptr;

    const char *id = component.at + component.size - CONTAINER_ID_LENGTH;
    if (strspn(id, "0123456789abcdef") != CONTAINER_ID_LENGTH)
        return nullptr;
    if (id > component.at && id[-1] != '-' && id[-1] != ':')
        return nullptr;

    /* conmon watches a container from the outside. */
    return memmem(component.at, component.size, "conmon-", strlen("conmon-")) ? nullptr : id;
}

/* What lies below a unit or container is its own affair: it may run a systemd with units of the
 * same names as the host's. Only a user's manager has further units of this host below it. */
static bool component_is_last_unit(Component component) {
    return (component_is_unit(component) && !startswith(component.at, "user@")) ||
           component_container_id(component);
}

bool cgroup_name_may_hold_units(const char *name) {
    return !component_is_last_unit((Component){name, strlen(name)});
}

bool cgroup_path_in_unit(const char *path, const char *unit) {
    if (streq(unit, "-.slice"))
        return true;

    for (Component component = {path, 0}; component_next(&component);) {
        Component name = component_unescape(component);

        if (name.size == strlen(unit) && startswith(name.at, unit))
            return true;
        if (component_is_last_unit(name))
            break;
    }
    return false;
}

char *cgroup_path_unit(const char *path) {
    Component found = {};

    for (Component component = {path, 0}; component_next(&component);) {
        if (component_is_unit(component))
            found = component_unescape(component);
        if (component_is_last_unit(component))
            break;
    }
    return found.at ? xstrndup(found.at, found.size) : nullptr;
}

char *cgroup_path_container(const char *path) {
    const char *innermost = nullptr;

    for (Component component = {path, 0}; component_next(&component);)
        innermost = component_container_id(component) ?: innermost;
    return innermost ? xstrndup(innermost, CONTAINER_ID_LENGTH) : nullptr;
}
