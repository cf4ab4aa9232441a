#include "collectors/pmu/pmu.h"
#include "common/alloc.h"
#include "common/number.h"
#include "common/strv.h"
#include "common/sysroot.h"
#include "common/text.h"
#include "config/value.h"

/* The bits of an attribute that a term sets. */
typedef struct Field {
    __u64 *word;
    uint64_t mask;
} Field;

typedef struct Term {
    const char *name, *value; /* a bare name has no value */
} Term;

typedef struct TermList {
    char *text; /* which the terms point into */
    Term *terms;
    size_t n_terms;
} TermList;

static TermList term_list_split(const char *text) {
    TermList list = {.text = xstrdup(text)};

    for (char *rest = list.text; rest;) {
        char *value = strsep(&rest, ","), *name = text_strip(strsep(&value, "="));

        if (*name || value)
            *ARRAY_APPEND(list.terms, list.n_terms) =
                (Term){name, value ? text_strip(value) : nullptr};
    }
    return list;
}

static void term_list_done(TermList *list) {
    free(list->text);
    free(list->terms);
}

static bool term_list_has(const TermList *list, const char *name) {
    for (size_t i = 0; i < list->n_terms; i++)
        if (streq(list->terms[i].name, name))
            return true;
    return false;
}

static __u64 *attr_word(struct perf_event_attr *attr, const char *name) {
    if (streq(name, "config"))
        return &attr->config;
    if (streq(name, "config1"))
        return &attr->config1;
    if (streq(name, "config2"))
        return &attr->config2;
    return nullptr;
}

static int term_unknown(const Pmu *pmu, const char *name, Error *error) {
    _cleanup_(strv_freep) char **terms = pmu_format_names(pmu), **events = pmu_event_names(pmu);
    Suggestion suggestion = {.typed = name};

    STRV_FOREACH(known, terms)
        suggestion_consider(&suggestion, *known);
    STRV_FOREACH(known, events)
        suggestion_consider(&suggestion, *known);
    if (suggestion.best)
        return error_set(error, -ENOENT, "%s has no term or event '%s'; did you mean '%s'?",
                         pmu->name, name, suggestion.best);
    if (!terms)
        return error_set(error, -ENOENT, "%s has no term '%s'; it takes period, freq and name",
                         pmu->name, name);
    return error_set(error, -ENOENT, "%s has no term or event '%s'; see the folders in %s",
                     pmu->name, name, pmu->directory);
}

/* From a format such as "config:0-7,32-35". */
static int field_read(const Pmu *pmu, const char *name, struct perf_event_attr *attr, Field *ret,
                      Error *error) {
    _cleanup_free_ char *format = nullptr;
    CpuSet bits;

    if (!pmu->directory || !*name || *name == '.' || strchr(name, '/') ||
        sysroot_read(&format, "%s/format/%s", pmu->directory, name) < 0)
        return term_unknown(pmu, name, error);

    char *ranges = format;
    const char *word = strsep(&ranges, ":");
    if (!ranges || cpuset_parse(ranges, &bits) < 0 || cpuset_next(&bits, 64) >= 0)
        return error_set(error, -EINVAL, "cannot understand %s/format/%s", pmu->directory, name);

    *ret = (Field){attr_word(attr, word), bits.words[0]};
    if (!ret->word)
        return error_set(error, -EOPNOTSUPP,
                         "the term %s sets %s, which perf 6.1's files have no room for", name,
                         word);
    return 0;
}

/* Deals the value's bits, lowest first, into those of the field. */
static int field_set(Field field, uint64_t value) {
    uint64_t bits = 0;

    for (uint64_t left = field.mask; left; left &= left - 1, value >>= 1)
        if (value & 1)
            bits |= left & -left;
    if (value)
        return -ERANGE;

    *field.word = (*field.word & ~field.mask) | bits;
    return 0;
}

static int term_apply(const Pmu *pmu, Term term, struct perf_event_attr *attr, Error *error) {
    Field field = {attr_word(attr, term.name), UINT64_MAX};
    uint64_t value = 1;

    if (!term.value && *term.name == 'r' && number_parse_u64(term.name + 1, 16, &value) >= 0) {
        field.word = &attr->config;
    } else if (term.value && (streq(term.name, "period") || streq(term.name, "freq"))) {
        attr->freq = streq(term.name, "freq");
        field.word = &attr->sample_period;
    } else if (!field.word) {
        int r = field_read(pmu, term.name, attr, &field, error);
        if (r < 0)
            return r;
    }

    if (term.value && number_parse_u64(term.value, 0, &value) < 0)
        return error_set(error, -EINVAL, "the term %s takes a decimal or 0x number, not '%s'",
                         term.name, term.value);
    if (value == 0 && field.word == &attr->sample_period)
        return error_set(error, -EINVAL, "the term %s must be at least 1", term.name);
    if (field_set(field, value) < 0)
        return error_set(error, -ERANGE, "%s is too big for the term %s, which holds %d bits",
                         term.value ?: "1", term.name, __builtin_popcountll(field.mask));
    return 0;
}

static int event_apply(const Pmu *pmu, const char *name, const TermList *given,
                       struct perf_event_attr *attr, Error *error) {
    _cleanup_(pmu_event_done) PmuEvent event = {};

    int r = pmu_event_read(pmu, name, &event, error);
    if (r < 0)
        return r;

    _cleanup_(term_list_done) TermList list = term_list_split(event.terms);
    for (size_t i = 0; i < list.n_terms && r >= 0; i++) {
        Term term = list.terms[i];

        if (!term.value || !streq(term.value, "?"))
            r = term_apply(pmu, term, attr, error);
        else if (!term_list_has(given, term.name))
            r = error_set(error, -EINVAL, "%s needs a value for %s: write %s/%s,%s=N/", name,
                          term.name, pmu->name, name, term.name);
    }
    return r;
}

int pmu_encode(const Pmu *pmu, const char *terms, struct perf_event_attr *attr, Error *error) {
    _cleanup_(term_list_done) TermList list = term_list_split(terms);
    struct perf_event_attr made = *attr;
    const Term *event = nullptr;
    int r = 0;

    /* The event goes first, wherever it stands, so that the other terms refine it. */
    for (size_t i = 0; i < list.n_terms; i++) {
        const Term *term = &list.terms[i];

        if (term->value || !pmu_has_event(pmu, term->name))
            continue;
        if (event)
            return error_set(error, -EINVAL, "%s and %s are two events; give each its own %s/.../",
                             event->name, term->name, pmu->name);
        event = term;
    }
    if (event)
        r = event_apply(pmu, event->name, &list, &made, error);
    for (size_t i = 0; i < list.n_terms && r >= 0; i++)
        if (&list.terms[i] != event)
            r = term_apply(pmu, list.terms[i], &made, error);
    if (r < 0)
        return r;

    made.type = pmu->type;
    *attr = made;
    return 0;
}
