#include "config/metric-files.h"

#include <fcntl.h>
#include <regex.h>

#include "common/alloc.h"
#include "common/io.h"
#include "common/number.h"
#include "common/strv.h"
#include "common/text.h"

#define PATTERN_SIZE_MAX 256

/* The variant lies above the revision, so together they compare as one number. */
#define MIDR_VERSION UINT64_C(0x00f0000f)

static bool is_midr(const char *cpuid) {
    return strncasecmp(cpuid, "0x", 2) == 0;
}

static bool midr_matches(const char *pattern, const char *cpuid) {
    uint64_t least, midr;

    if (number_parse_u64(pattern, 16, &least) < 0 || number_parse_u64(cpuid, 16, &midr) < 0)
        return false;
    return (midr & ~MIDR_VERSION) == (least & ~MIDR_VERSION) &&
           (midr & MIDR_VERSION) >= (least & MIDR_VERSION);
}

/* Counted and stacked repeats and back-references would let a short pattern cost gigabytes. */
static bool pattern_is_plain(const char *pattern) {
    return strlen(pattern) <= PATTERN_SIZE_MAX && !strpbrk(pattern, "{\\") &&
           !strstr(pattern, ")+") && !strstr(pattern, ")*") && !strstr(pattern, "++") &&
           !strstr(pattern, "*+") && !strstr(pattern, "?+") && !strstr(pattern, "**");
}

bool metric_cpuid_matches(const char *pattern, const char *cpuid) {
    regex_t regex;

    if (is_midr(cpuid))
        return midr_matches(pattern, cpuid);

    /* A pattern may leave the stepping out. */
    _cleanup_free_ char *whole = xasprintf("^(%s)(-[[:xdigit:]]+)?$", pattern);
    if (!pattern_is_plain(pattern) || regcomp(&regex, whole, REG_EXTENDED | REG_ICASE | REG_NOSUB))
        return false;

    bool matches = regexec(&regex, cpuid, 0, nullptr, 0) == 0;
    regfree(&regex);
    return matches;
}

int metric_file_read(bool built_in, const char *path, char **ret, Error *error) {
    _cleanup_(buffer_done) Buffer contents = {};

    if (built_in) {
        for (const EmbeddedFile *file = embedded_files; file->path; file++)
            if (streq(file->path, path)) {
                *ret = xstrdup(file->text);
                return 0;
            }
        return error_set(error, -ENOENT, "%s is not built in", path);
    }

    int r = io_read_file(AT_FDCWD, path, METRIC_FILE_SIZE_MAX, &contents);
    if (r < 0)
        return error_set(error, r, "cannot read %s: %m", path);

    const char *text = (const char *)contents.data;
    if (strlen(text) != contents.size)
        return error_set(error, -EBADMSG, "%s is not UTF-8 text; save it as such", path);
    *ret = xstrdup(startswith(text, "\xef\xbb\xbf") ?: text);
    return 0;
}

static int is_json_file(const struct dirent *entry) {
    return entry->d_name[0] != '.' && endswith(entry->d_name, ".json");
}

static char **list_embedded(const char *folder) {
    char **paths = nullptr;

    for (const EmbeddedFile *file = embedded_files; file->path; file++)
        if (startswith(file->path, folder) == strrchr(file->path, '/') &&
            endswith(file->path, ".json"))
            strv_append(&paths, file->path);
    return paths;
}

int metric_files_list(bool built_in, const char *folder, char ***ret, Error *error) {
    struct dirent **entries;

    if (built_in) {
        *ret = list_embedded(folder);
        return 0;
    }

    int n = scandir(folder, &entries, is_json_file, alphasort);
    if (n < 0)
        return error_set_errno(error, "cannot list %s: %m", folder);

    *ret = NEW(char *, n + 1);
    for (int i = 0; i < n; i++) {
        (*ret)[i] = xasprintf("%s/%s", folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

/* People name the kernel's "pmu-events", its "arch", or one architecture's folder. */
static char *find_arch(const char *tables, const char *arch) {
    _cleanup_free_ char *below = xasprintf("/arch/%s", arch);
    const char *const suffixes[] = {below, strrchr(below, '/'), ""};

    for (size_t i = 0; i < ELEMENTSOF(suffixes); i++) {
        _cleanup_free_ char *mapfile = xasprintf("%s%s/mapfile.csv", tables, suffixes[i]);

        if (access(mapfile, F_OK) == 0 || errno == EACCES)
            return xasprintf("%s%s", tables, suffixes[i]);
    }
    return nullptr;
}

static char *next_column(char **row) {
    char *column = strsep(row, ",");

    if (!column)
        return nullptr;
    column = text_strip(column);
    return *column == '"' ? strsep(&(char *){column + 1}, "\"") : column;
}

/* Rows are "pattern,version,folder,type". Comments and the heading match no CPU. */
static const char *mapfile_search(char *text, const char *cpuid) {
    for (char *row; (row = strsep(&text, "\r\n"));) {
        const char *pattern = next_column(&row), *version = next_column(&row);
        const char *folder = version ? next_column(&row) : nullptr;

        if (folder && *pattern != '#' && metric_cpuid_matches(pattern, cpuid))
            return folder;
    }
    return nullptr;
}

static int no_mapfile(const char *tables, const char *arch, Error *error) {
    _cleanup_free_ char *other = find_arch(tables, streq(arch, "x86") ? "arm64" : "x86");

    if (other)
        return error_set(error, -ENODEV, "%s has no tables for %s", tables, arch);
    return error_set(
        error, -ENOENT,
        "%s holds no arch/%s/mapfile.csv; name a copy of Linux's tools/perf/pmu-events", tables,
        arch);
}

int metric_folders_find(const char *tables, const char *cpuid, MetricFolders *ret, Error *error) {
    _cleanup_(metric_folders_done) MetricFolders folders = {.built_in = !tables};
    _cleanup_free_ char *text = nullptr;

    if (!cpuid)
        return error_set(error, -ENODEV, "the kind of CPU is unknown");

    const char *arch = is_midr(cpuid) ? "arm64" : "x86";
    folders.arch = tables ? find_arch(tables, arch) : xstrdup(arch);
    if (!folders.arch)
        return no_mapfile(tables, arch, error);

    _cleanup_free_ char *mapfile = xasprintf("%s/mapfile.csv", folders.arch);
    int r = metric_file_read(folders.built_in, mapfile, &text, error);
    if (r < 0)
        return r;

    const char *model = mapfile_search(text, cpuid);
    if (!model && tables)
        return error_set(error, -ENODEV, "%s has no row for %s", mapfile, cpuid);
    if (!model)
        return error_set(error, -ENODEV, "no table is built in for %s", cpuid);

    folders.model = xasprintf("%s/%s", folders.arch, model);
    folders.label = folders.model + strlen(folders.arch) + 1;
    if (tables && access(folders.model, F_OK) < 0 && errno == ENOENT)
        return error_set(error, -ENODEV, "the table for %s, %s, is missing", cpuid, folders.model);

    *ret = TAKE_STRUCT(folders);
    return 0;
}

void metric_folders_done(MetricFolders *folders) {
    free(folders->arch);
    free(folders->model);
}
