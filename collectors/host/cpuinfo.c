#include "collectors/host/cpuinfo.h"

#include <fcntl.h>

#include "common/alloc.h"
#include "common/number.h"
#include "common/sysroot.h"
#include "common/text.h"

static char *paragraph_read(FILE *file) {
    _cleanup_free_ char *line = nullptr;
    Buffer paragraph = {};
    size_t capacity = 0;

    while (getline(&line, &capacity, file) > 0) {
        if (*text_strip(line))
            buffer_printf(&paragraph, "%s\n", line);
        else if (paragraph.size > 0)
            break;
    }
    return paragraph.size > 0 ? buffer_take_string(&paragraph) : nullptr;
}

char *cpuinfo_paragraph(const CpuSet *cpus) {
    int fd = sysroot_open(O_RDONLY, "/proc/cpuinfo");
    if (fd < 0)
        return nullptr;

    _cleanup_(fclosep) FILE *file = must_allocate(fdopen(fd, "r"));
    for (char *paragraph; (paragraph = paragraph_read(file)); free(paragraph)) {
        uint64_t cpu;

        if (!cpus || (cpuinfo_number(paragraph, "processor", &cpu) && cpu < CPUS_MAX &&
                      cpuset_has(cpus, (int)cpu)))
            return paragraph;
    }
    return nullptr;
}

char *cpuinfo_field(const char *text, const char *key) {
    for (const char *line = text; line && *line; line += strcspn(line, "\n")) {
        line += strspn(line, "\n");

        const char *rest = startswith(line, key);
        if (!rest)
            continue;

        rest += strspn(rest, " \t");
        if (*rest == ':') {
            _cleanup_free_ char *value = xstrndup(rest + 1, strcspn(rest + 1, "\n"));

            return xstrdup(text_strip(value));
        }
    }
    return nullptr;
}

bool cpuinfo_number(const char *text, const char *key, uint64_t *ret) {
    _cleanup_free_ char *value = cpuinfo_field(text, key);
    char *rest = value;

    return value && number_parse_u64(strsep(&rest, " "), 0, ret) >= 0;
}
