#include "collectors/binaries/kallsyms.h"

#include <fcntl.h>

#include "common/alloc.h"
#include "common/sysroot.h"

/* How far a symbol reaches that nothing follows closely. */
#define LAST_SYMBOL_SIZE (4 * KIB)

typedef struct Line {
    uint64_t address;
    char type;
    const char *name, *module;
} Line;

/* A symbol outside the image. These come in no order. */
typedef struct Outlier {
    uint64_t address;
    uint32_t name;
    uint32_t module; /* counted from 1; 0 for loose code */
} Outlier;

typedef struct Reader {
    Kallsyms *result;

    /* The image's latest symbol, which waits for its end. */
    uint64_t address;
    Buffer name;

    Outlier *outliers;
    size_t n_outliers;
    Buffer names;
    char *module;
    uint32_t n_modules;
} Reader;

/* "ffffffffc0a01000 t name\t[module]\n" */
static bool line_parse(char *text, Line *ret) {
    char *rest = text;

    /* strtoull() would be a tenth of the whole cost. */
    for (ret->address = 0; *rest >= '0'; rest++)
        ret->address = ret->address << 4 | ((*rest & 0xf) + (*rest > '9') * 9);
    if (rest[0] != ' ' || rest[1] == '\0' || rest[2] != ' ')
        return false;
    ret->type = rest[1];

    rest += 3;
    ret->name = strsep(&rest, "\t\n");
    ret->module = rest && *rest++ == '[' ? strsep(&rest, "]") : nullptr;
    return true;
}

/* Arm's mapping marks have names too. */
static bool line_is_function(const Line *line) {
    return strchr("tTwW", line->type) && *line->name != '$';
}

/* The padding before a function is not worth a name. It can hold code, though, which is no part of
 * the function before it. */
static void table_add(PackedSymbols *table, uint64_t start, uint64_t end, const char *name) {
    if (!startswith(name, "__pfx_"))
        packed_symbols_add(table, start, end, name);
}

/* Of several names for one address, perf shows the last. */
static void reader_add_to_image(Reader *reader, const Line *line) {
    Kallsyms *result = reader->result;

    if (result->end)
        return;
    if (!result->start && (streq(line->name, "_text") || streq(line->name, "_stext"))) {
        result->start = line->address;
        result->anchor = streq(line->name, "_text") ? "_text" : "_stext";
    }
    if (*line->name == '_' && streq(line->name, "_etext"))
        result->end = line->address;
    else if (!line_is_function(line))
        return;

    signal_code_see(&result->signal_code, line->address, line->name);
    if (reader->name.size > 0)
        table_add(&result->image, reader->address, line->address, (const char *)reader->name.data);
    reader->address = line->address;
    reader->name.size = 0;
    buffer_put_string(&reader->name, line->name);
}

static void reader_add_outlier(Reader *reader, const Line *line) {
    bool loose = streq(line->module, "bpf") || startswith(line->module, "__builtin__");

    if (!reader->module || !streq(reader->module, line->module)) {
        free(TAKE_VALUE(reader->module, xstrdup(line->module)));
        reader->n_modules++;
    }
    *ARRAY_APPEND(reader->outliers, reader->n_outliers) =
        (Outlier){line->address, reader->names.size, loose ? 0 : reader->n_modules};
    buffer_put_string(&reader->names, line->name);
}

static int outlier_compare(const void *left, const void *right) {
    const Outlier *a = left, *b = right;

    return CMP(a->address, b->address) ?: CMP(a->name, b->name);
}

static void reader_sort_outliers(Reader *reader) {
    Kallsyms *result = reader->result;

    if (reader->n_outliers > 0)
        qsort(reader->outliers, reader->n_outliers, sizeof(Outlier), outlier_compare);

    for (size_t i = 0; i < reader->n_outliers; i++) {
        const Outlier *this = &reader->outliers[i];
        const Outlier *next = i + 1 < reader->n_outliers ? this + 1 : nullptr;
        const char *name = (const char *)reader->names.data + this->name;
        uint64_t end = this->address + LAST_SYMBOL_SIZE;

        if (next && (next->address < end || (this->module && next->module == this->module)))
            end = next->address;
        if (this->module)
            table_add(&result->modules, this->address, end, name);
        else
            *ARRAY_APPEND(result->loose, result->n_loose) =
                (LooseSymbol){this->address, end, xstrdup(name)};
    }
}

static void reader_read(Reader *reader, FILE *file, const atomic_bool *cancelled) {
    _cleanup_free_ char *text = nullptr;
    size_t capacity = 0;
    Line line;

    while (!*cancelled && getline(&text, &capacity, file) > 0) {
        if (!line_parse(text, &line))
            continue;
        if (line.address == 0 && streq(line.name, "_stext"))
            return;

        if (!line.module)
            reader_add_to_image(reader, &line);
        else if (line_is_function(&line))
            reader_add_outlier(reader, &line);
    }
}

void kallsyms_read(Kallsyms *ret, const atomic_bool *cancelled) {
    _cleanup_close_ int fd = sysroot_open(O_RDONLY, "/proc/kallsyms");
    _cleanup_(fclosep) FILE *file = fd < 0 ? nullptr : fdopen(fd, "r");
    char buffer[16 * KIB];
    Reader reader = {.result = ret};

    *ret = (Kallsyms){};
    if (!file)
        return;
    TAKE_FD(fd);

    /* The default is the 1 kB that procfs suggests. */
    setvbuf(file, buffer, _IOFBF, sizeof(buffer));
    reader_read(&reader, file, cancelled);
    fclose(TAKE_PTR(file));

    reader_sort_outliers(&reader);
    packed_symbols_finish(&ret->image);
    packed_symbols_finish(&ret->modules);
    if (!ret->start || !ret->end)
        kallsyms_done(ret);

    buffer_done(&reader.name);
    buffer_done(&reader.names);
    free(reader.outliers);
    free(reader.module);
}

void kallsyms_done(Kallsyms *kallsyms) {
    packed_symbols_done(&kallsyms->image);
    packed_symbols_done(&kallsyms->modules);
    for (size_t i = 0; i < kallsyms->n_loose; i++)
        free(kallsyms->loose[i].name);
    free(kallsyms->loose);
    *kallsyms = (Kallsyms){};
}
