#include "collectors/pmu/event.h"

#include "collectors/pmu/event-resolver.h"
#include "collectors/pmu/generic-event.h"
#include "common/alloc.h"
#include "common/text.h"

/* All that perf has, so that "name:S" is not taken for a tracepoint. */
#define MODIFIER_LETTERS "ukhpPGHIDeSWbRX:"

void event_done(Event *event) {
    free(event->name);
    free(event->tracepoint);
}

void event_rename(Event *event, char *name) {
    free(TAKE_VALUE(event->name, name));
}

void event_list_done(EventList *list) {
    for (size_t i = 0; i < list->n_events; i++)
        event_done(&list->events[i]);
    free(list->events);
    *list = (EventList){};
}

Event *event_list_add_copy(EventList *list, const Event *event) {
    Event *copy = ARRAY_APPEND(list->events, list->n_events);

    *copy = *event;
    copy->name = xstrdup(event->name);
    copy->tracepoint = event->tracepoint ? xstrdup(event->tracepoint) : nullptr;
    return copy;
}

/* Like strsep() at a comma, but not one between slashes, braces or quotes. */
static char *item_next(char **rest) {
    bool in_terms = false, in_quotes = false;
    char *item = *rest, *at = item;
    int depth = 0;

    for (; *at && (*at != ',' || in_terms || in_quotes || depth > 0); at++) {
        in_quotes ^= *at == '\'';
        if (!in_quotes) {
            in_terms ^= *at == '/';
            depth += (*at == '{') - (*at == '}');
        }
    }
    *rest = *at ? at + 1 : nullptr;
    *at = '\0';
    return text_strip(item);
}

static int modifiers_apply(const EventResolver *resolver, Event *event, const char *letters,
                           Error *error) {
    struct perf_event_attr *attr = &event->attr;
    unsigned precision = 0;

    const char *other = letters + strspn(letters, "ukhpPGHIDe:");
    if (*other == 'S')
        return error_set(error, -EINVAL,
                         "the modifier S is not supported; without it, each member of a group is "
                         "sampled by itself");
    if (*other)
        return error_set(error, -EINVAL,
                         "%.100s: '%c' is not a modifier; choose among u, k, h, p, P, G, H, I, D "
                         "and e",
                         event->name, *other);

    for (const char *letter = letters; *letter; letter++)
        precision += *letter == 'p';
    if (precision > PRECISION_MAX)
        return error_set(error, -EINVAL, "%.100s: the modifier p goes up to ppp", event->name);
    attr->precise_ip = strchr(letters, 'P') ? event_max_precision(resolver, event) : precision;

    event->has_privilege = strpbrk(letters, "ukh");
    attr->exclude_user = event->has_privilege && !strchr(letters, 'u');
    attr->exclude_kernel = event->has_privilege && !strchr(letters, 'k');
    attr->exclude_hv = event->has_privilege && !strchr(letters, 'h');
    attr->exclude_host = strchr(letters, 'G') && !strchr(letters, 'H');
    attr->exclude_guest = strchr(letters, 'H') && !strchr(letters, 'G');
    attr->exclude_idle = !!strchr(letters, 'I');
    attr->pinned = !!strchr(letters, 'D');
    attr->exclusive = !!strchr(letters, 'e');
    return 0;
}

/* Blanks out "name=label" among the terms, and returns the label or nullptr. */
static char *label_take(char *terms) {
    for (char *term = terms; term; term = strchr(term, ',')) {
        term += strspn(term, ", ");

        const char *value = startswith(term, "name=");
        if (!value)
            continue;

        bool quoted = *value == '\'';
        size_t n = strcspn(value + quoted, quoted ? "'" : ",");
        char *label = xstrndup(value + quoted, n);
        const char *end = value + quoted + n;

        memset(term, ' ', end + (*end == '\'') - term);
        return label;
    }
    return nullptr;
}

/* Cuts up `text`. */
static int spec_parse(char *text, EventSpec *spec, char **ret_label, Error *error) {
    char *terms = strchr(text, '/'), *end = strrchr(text, '/');

    if (!*text)
        return error_set(error, -EINVAL, "an event is missing; look for a stray comma");
    if (strpbrk(text, "{}"))
        return error_set(error, -EINVAL,
                         "%.100s: a group is written {event,event}, and holds no "
                         "other group",
                         text);
    if (startswith(text, "mem:"))
        return error_set(error, -EINVAL, "%.100s: breakpoints are not supported", text);
    if (terms && terms == end)
        return error_set(error, -EINVAL, "%.100s: the terms lack their closing '/'", text);

    spec->modifiers = "";
    if (terms) {
        *terms++ = *end++ = '\0';
        *ret_label = label_take(terms);
        spec->terms = terms;
        spec->modifiers = end;
    }

    char *after = text;
    spec->name = strsep(&after, ":");
    if (after && after[strspn(after, MODIFIER_LETTERS)] &&
        !generic_event_find(spec->name, &(struct perf_event_attr){})) {
        spec->system = spec->name;
        spec->name = strsep(&after, ":");
    }
    if (after && terms)
        return error_set(error, -EINVAL, "%.100s: modifiers go after the closing '/'", spec->text);
    if (after)
        spec->modifiers = after;
    return 0;
}

/* Events that differ only in terms or modifiers need names that differ too. */
static char *name_complete(const Event *event, const EventSpec *spec, const char *group_modifiers) {
    _cleanup_free_ char *modifiers = xasprintf("%s%s", event->tracepoint ? spec->modifiers : "",
                                               group_modifiers + strspn(group_modifiers, ": "));

    /* A tracepoint's name comes from a pattern; any other has the text's own endings already. */
    if (event->tracepoint && spec->terms)
        return xasprintf("%s/%s/%s", event->name, spec->terms, modifiers);

    bool needs_colon = *modifiers && (event->tracepoint || !strpbrk(event->name, ":/"));
    return xasprintf("%s%s%s", event->name, needs_colon ? ":" : "", modifiers);
}

/* One event's text may mean several: those of each core PMU, or all that a pattern matches. */
static int member_parse(EventResolver *resolver, const char *text, const char *group_modifiers,
                        EventList *ret, Error *error) {
    _cleanup_free_ char *copy = xstrdup(text), *label = nullptr;
    EventSpec spec = {.text = text};

    int r = spec_parse(copy, &spec, &label, error);
    if (r >= 0)
        r = event_resolve(resolver, &spec, ret, error);
    if (r < 0)
        return r;

    _cleanup_free_ char *modifiers = xasprintf("%s%s", spec.modifiers, group_modifiers);
    for (size_t i = 0; i < ret->n_events && r >= 0; i++) {
        Event *event = &ret->events[i];

        if (event->attr.type == PERF_TYPE_TRACEPOINT && !event->tracepoint)
            return error_set(error, -EINVAL, "%.100s: write a tracepoint as SYSTEM:NAME", text);

        r = modifiers_apply(resolver, event, modifiers, error);
        event->has_label = label && *label;
        event_rename(event, event->has_label ? xstrdup(label)
                                             : name_complete(event, &spec, group_modifiers));
    }
    return r;
}

typedef struct Group {
    EventList *members;
    size_t n_members;
} Group;

static void group_done(Group *group) {
    for (size_t i = 0; i < group->n_members; i++)
        event_list_done(&group->members[i]);
    free(group->members);
}

static bool event_is_anywhere(const Event *event) {
    return cpuset_next(&event->cpus, 0) < 0;
}

static bool event_fits(const Event *event, const CpuSet *cpus) {
    return event_is_anywhere(event) || cpuset_equal(&event->cpus, cpus);
}

/* Appends the group as it is on `cpus`, unless one of its members cannot count there. */
static bool group_place(const Group *group, const CpuSet *cpus, EventList *into) {
    _cleanup_(event_list_done) EventList placed = {};

    for (const EventList *member = group->members; member < group->members + group->n_members;
         member++) {
        size_t before = placed.n_events;

        for (size_t i = 0; i < member->n_events; i++)
            if (event_fits(&member->events[i], cpus))
                event_list_add_copy(&placed, &member->events[i])->cpus = *cpus;
        if (placed.n_events == before)
            return false;
    }

    for (size_t i = 0; i < placed.n_events; i++) {
        Event *event = event_list_add_copy(into, &placed.events[i]);

        /* The kernel takes these two from the leader alone. */
        if (i == 0)
            event->group_size = placed.n_events;
        else
            event->attr.pinned = event->attr.exclusive = 0;
    }
    return true;
}

/* A group cannot span PMUs, so each core PMU that has all of its members gets a copy. */
static int group_add(const Group *group, EventList *into, Error *error) {
    const EventList *tied = nullptr;
    bool placed = false;

    for (size_t i = 0; i < group->n_members && !tied; i++)
        if (!event_is_anywhere(group->members[i].events))
            tied = &group->members[i];

    if (!tied)
        placed = group_place(group, &(CpuSet){}, into);
    for (size_t i = 0; tied && i < tied->n_events; i++)
        placed |= group_place(group, &tied->events[i].cpus, into);
    if (!placed)
        return error_set(error, -EINVAL,
                         "a group's events must all belong to one PMU; make a group for each");
    return 0;
}

static int too_many(Error *error) {
    return error_set(error, -E2BIG, "that is more than %d events; choose fewer", EVENTS_MAX);
}

/* "{a,b}:modifiers", perhaps after a name, which only perf shows. */
static int group_parse(EventResolver *resolver, char *text, EventList *into, Error *error) {
    _cleanup_(group_done) Group group = {};
    char *rest = strchr(text, '{') + 1, *modifiers = strrchr(rest, '}');
    size_t total = 0;

    if (!modifiers)
        return error_set(error, -EINVAL, "%.100s: the group lacks its closing '}'", text);
    *modifiers++ = '\0';

    while (rest) {
        EventList *member = ARRAY_APPEND(group.members, group.n_members);

        int r = member_parse(resolver, item_next(&rest), modifiers, member, error);
        if (r < 0)
            return r;
        total += member->n_events;
        if (total > EVENTS_MAX)
            return too_many(error);
    }
    return group_add(&group, into, error);
}

static int item_parse(EventResolver *resolver, char *text, EventList *into, Error *error) {
    _cleanup_(event_list_done) EventList events = {};

    if (text[strcspn(text, "{/:")] == '{')
        return group_parse(resolver, text, into, error);

    int r = member_parse(resolver, text, "", &events, error);
    for (size_t i = 0; i < events.n_events; i++)
        event_list_add_copy(into, &events.events[i]);
    return r;
}

int event_list_parse(EventList *list, const char *text, const char *metric_tables, Error *error) {
    _cleanup_(event_resolver_done) EventResolver resolver = {.metric_tables = metric_tables};
    size_t before = list->n_events;
    int r = 0;

    if (strlen(text) > EVENT_TEXT_MAX)
        return error_set(error, -E2BIG, "an event list can have %d characters; split it in two",
                         EVENT_TEXT_MAX);

    _cleanup_free_ char *copy = xstrdup(text);
    for (char *rest = copy; rest && r >= 0;) {
        r = item_parse(&resolver, item_next(&rest), list, error);
        if (r >= 0 && list->n_events > EVENTS_MAX)
            r = too_many(error);
    }
    while (r < 0 && list->n_events > before)
        event_done(&list->events[--list->n_events]);
    return r;
}

int event_names(const char *metric_tables, char ***ret, Error *error) {
    _cleanup_(event_resolver_done) EventResolver resolver = {.metric_tables = metric_tables};

    return event_resolver_names(&resolver, ret, error);
}
