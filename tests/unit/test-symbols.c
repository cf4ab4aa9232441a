/* The symbol notes, and the tables that names are taken from. */

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "collectors/binaries/jit-maps.h"
#include "collectors/binaries/kernel.h"
#include "collectors/binaries/packed-symbols.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "tests/unit/tree.h"
#include "tests/unit/unit.h"

#define SEC NSEC_PER_SEC

static void index_add_all(SymbolIndex *index, const Buffer *notes) {
    Note note;

    for (size_t offset = 0; note_next(notes, &offset, &note) > 0;)
        assert_int_equal(symbol_index_add(index, &note), 0);
}

static const char *name_at(const SymbolTable *table, uint64_t at, uint64_t time) {
    const Symbol *symbol = symbol_table_find(table, at, time);

    return symbol ? symbol->name : "?";
}

static void test_note_has_the_documented_bytes(void **state) {
    static const char expected[] = "\x00\x00\x3e\x01\x02\xab\xcd"
                                   "\x01\x80\x20\x80\x40\x7f"
                                   "\x90\x20\x05"
                                   "main\0"
                                   "\x10\x01";
    _cleanup_(buffer_done) Buffer notes = {};
    Note note;

    symbol_table_put(
        &notes, &(SymbolTable){
                    .build_id = {2, {0xab, 0xcd}},
                    .e_machine = EM_X86_64,
                    .elf64 = true,
                    .segments = &(Segment){0x1000, 0x2000, 0x7f},
                    .n_segments = 1,
                    .symbols = (Symbol[]){{0x1010, 5, .name = "main"}, {0x1020, 1, .name = ""}},
                    .n_symbols = 2,
                });
    assert_int_equal(note_next(&notes, &(size_t){0}, &note), 1);
    assert_int_equal(note.size, sizeof(expected));
    assert_memory_equal(note.data, expected, sizeof(expected));

    _cleanup_(symbol_index_freep) SymbolIndex *index = symbol_index_new();
    note.size--;
    assert_int_equal(symbol_index_add(index, &note), -EBADMSG);
    assert_null(symbol_index_next(index, nullptr));
}

static void test_index_agrees_with_a_plain_search(void **state) {
    _cleanup_(symbol_index_freep) SymbolIndex *first = symbol_index_new();
    _cleanup_(symbol_index_freep) SymbolIndex *second = symbol_index_new();
    _cleanup_(buffer_done) Buffer notes = {}, merged = {};
    Symbol symbols[300];
    uint64_t seed = 1;

    for (size_t i = 0; i < ELEMENTSOF(symbols); i++)
        symbols[i] =
            (Symbol){random_next(&seed) % 4000, 1 + random_next(&seed) % 90, i, .name = "f"};
    for (size_t i = 0; i < 20; i++)
        symbol_table_put(&notes, &(SymbolTable){SYMBOLS_JIT, .pid = 7, .symbols = symbols + i * 10,
                                                .n_symbols = 110});
    index_add_all(first, &notes);
    symbol_index_put(first, &merged);
    index_add_all(second, &merged);

    const SymbolTable *table = symbol_index_jit(second, 7);
    assert_int_equal(table->n_symbols, ELEMENTSOF(symbols));
    assert_null(symbol_index_jit(second, 8));

    for (uint64_t at = 0; at < 4200; at++) {
        uint64_t time = random_next(&seed) % 400, expected = UINT64_MAX;

        for (size_t i = 0; i < ELEMENTSOF(symbols) && i <= time; i++)
            if (at - symbols[i].start < symbols[i].size)
                expected = i;

        const Symbol *found = symbol_table_find(table, at, time);
        assert_int_equal(found ? found->since : UINT64_MAX, expected);
    }
}

static void test_packed_symbols_keep_their_gaps(void **state) {
    _cleanup_(packed_symbols_done) PackedSymbols table = {};
    char name[32];
    Symbol found;

    for (uint64_t i = 1; i <= 1000; i++) {
        snprintf(name, sizeof(name), "f%d", (int)i);
        packed_symbols_add(&table, i * i << 20, (i * i << 20) + i, name);
    }
    packed_symbols_finish(&table);

    for (uint64_t turn = 0; turn < 2000; turn++) {
        uint64_t i = turn % 1000 + 1;

        if (turn == 1000)
            packed_symbols_compress(&table);
        snprintf(name, sizeof(name), "f%d", (int)i);
        assert_true(packed_symbols_find(&table, (i * i << 20) + i - 1, &found));
        assert_string_equal(found.name, name);
        assert_false(packed_symbols_find(&table, (i * i << 20) + i, &found));
    }
    assert_false(packed_symbols_find(&table, 0, &found));
}

typedef struct Jit {
    int fd;
    JitIndex index;
    SymbolList list;
    SymbolIndex *file;
} Jit;

static int jit_setup(void **state) {
    Jit *jit = *state = NEW(Jit, 1);

    *jit = (Jit){memfd_create("map", 0), {.birth = SEC}, .file = symbol_index_new()};
    return 0;
}

static int jit_teardown(void **state) {
    _cleanup_free_ Jit *jit = *state;

    jit_index_done(&jit->index);
    symbol_list_done(&jit->list);
    symbol_index_free(jit->file);
    return close(jit->fd);
}

static void jit_append(Jit *jit, const char *text, uint64_t written, uint64_t now) {
    assert_int_equal(io_write_all(jit->fd, text, strlen(text)), 0);
    jit_index_update(&jit->index, jit->fd, lseek(jit->fd, 0, SEEK_CUR), written, now);
}

/* Samples the address, and names it as a reader of the recording so far would. */
static const char *jit_sample(Jit *jit, uint64_t address, uint64_t time) {
    _cleanup_(buffer_done) Buffer notes = {};

    jit_index_pick(&jit->index, jit->fd, &(JitSpan){address, time, time}, &jit->list);
    symbol_list_put(&jit->list, &(SymbolTable){SYMBOLS_JIT, .pid = 1}, &notes);
    index_add_all(jit->file, &notes);
    return name_at(symbol_index_jit(jit->file, 1), address, time);
}

static void test_jit_lines_as_runtimes_write_them(void **state) {
    Jit *jit = *state;

    jit_append(jit,
               "1000 10 JS:*fib /app/a b.js:1\n"
               "0x0000000000002000 0x0000000000000020 void A.run(int)\r\n"
               "\nnonsense\n3000 0 empty\nffffffffffffffff 10 wraps\n-1 10 signed\n"
               "4000 10 py::ha",
               2 * SEC, 3 * SEC);
    assert_string_equal(jit_sample(jit, 0x100f, 2 * SEC), "JS:*fib /app/a b.js:1");
    assert_string_equal(jit_sample(jit, 0x1010, 2 * SEC), "?");
    assert_string_equal(jit_sample(jit, 0x2000, 2 * SEC), "void A.run(int)");
    assert_string_equal(jit_sample(jit, 0x4000, 2 * SEC), "?");
    assert_int_equal(jit->index.n_lines, 2);

    jit_append(jit, "lf\n", 4 * SEC, 5 * SEC);
    assert_string_equal(jit_sample(jit, 0x4000, 2 * SEC), "py::half");
}

static void test_jit_later_lines_never_rename_earlier_samples(void **state) {
    Jit *jit = *state;

    jit_append(jit, "1000 10 old\n2000 10 first\n", SEC, 3 * SEC);
    assert_string_equal(jit_sample(jit, 0x1000, 2 * SEC), "old");

    /* When the last line came is known. The one before it came between 3 and 6. */
    jit_append(jit, "1000 20 new\n2000 10 second\n", 6 * SEC, 8 * SEC);
    for (int round = 0; round < 2; round++) {
        assert_string_equal(jit_sample(jit, 0x1000, 7 * SEC), "new");
        assert_string_equal(jit_sample(jit, 0x1000, 5 * SEC), "");
        assert_string_equal(jit_sample(jit, 0x1018, 2 * SEC), "new");
        assert_string_equal(jit_sample(jit, 0x1000, 2 * SEC), "old");
        assert_string_equal(jit_sample(jit, 0x2000, 5 * SEC), "first");
        assert_string_equal(jit_sample(jit, 0x2000, 7 * SEC), "second");
    }
}

static void test_jit_map_that_is_started_over(void **state) {
    Jit *jit = *state;

    jit_append(jit, "1000 10 aaa\n2000 10 gone\n", SEC, 2 * SEC);
    assert_string_equal(jit_sample(jit, 0x1000, 2 * SEC), "aaa");

    lseek(jit->fd, 0, SEEK_SET);
    jit_append(jit, "1000 10 bbb\n3000 10 some other\n", 3 * SEC, 4 * SEC);
    assert_string_equal(jit_sample(jit, 0x1000, 4 * SEC), "bbb");
    assert_string_equal(jit_sample(jit, 0x2000, 4 * SEC), "?");
    assert_string_equal(name_at(symbol_index_jit(jit->file, 1), 0x1000, 2 * SEC), "aaa");
}

/* Samples one address of this process. */
static const char *jit_sample_own(JitMaps *maps, SymbolIndex *file, JitWanted *wanted,
                                  uint64_t address) {
    _cleanup_(buffer_done) Buffer notes = {};
    uint64_t now = clock_now();

    wanted->use.pid = getpid();
    wanted->use.mapped_wall = clock_wall();
    *ARRAY_APPEND(wanted->spans, wanted->n_spans) = (JitSpan){address, now, now};
    jit_maps_pick(maps, wanted);
    symbol_list_put(&wanted->symbols, &(SymbolTable){SYMBOLS_JIT, .pid = 1}, &notes);
    index_add_all(file, &notes);
    return name_at(symbol_index_jit(file, 1), address, now);
}

static void write_own_map(const char *text) {
    _cleanup_free_ char *path = xasprintf("/tmp/perf-%d.map", getpid());

    usleep(5000);
    unlink(path);
    if (text) {
        _cleanup_close_ int fd = creat(path, 0600);

        dprintf(fd, "%s", text);
    }
}

/* Each look is that of a daemon which has started since the one before, or has let the map go. */
static const char *jit_sample_afresh(SymbolIndex *file, JitWanted *wanted, uint64_t address) {
    _cleanup_(errands_done) Errands errands = {};
    JitMaps *maps = jit_maps_new(&errands);
    const char *name = jit_sample_own(maps, file, wanted, address);

    jit_maps_free(maps);
    return name;
}

static void test_jit_names_do_not_pass_to_the_next_program_of_a_pid(void **state) {
    skip_if_emulated();

    _cleanup_(symbol_index_freep) SymbolIndex *file = symbol_index_new();
    _cleanup_(jit_wanted_done) JitWanted first = {}, same = {}, next = {};

    write_own_map("1000 10 first\n");
    assert_string_equal(jit_sample_afresh(file, &first, 0x1000), "first");

    write_own_map(nullptr);
    assert_string_equal(jit_sample_afresh(file, &same, 0x2000), "?");
    assert_string_equal(name_at(symbol_index_jit(file, 1), 0x1000, clock_now()), "first");

    usleep(5000);
    next.use.began_wall = clock_wall();
    assert_string_equal(jit_sample_afresh(file, &next, 0x1000), "?");
}

static void test_jit_map_that_was_rewritten_while_it_was_let_go(void **state) {
    skip_if_emulated();

    _cleanup_(symbol_index_freep) SymbolIndex *file = symbol_index_new();
    _cleanup_(jit_wanted_done) JitWanted wanted = {};
    _cleanup_(errands_done) Errands errands = {};
    JitMaps *maps = jit_maps_new(&errands);

    write_own_map("1000 10 old\n");
    assert_string_equal(jit_sample_own(maps, file, &wanted, 0x1010), "?");
    usleep(5000);
    uint64_t before = clock_now();
    assert_string_equal(jit_sample_own(maps, file, &wanted, 0x1000), "old");
    jit_maps_free(maps);

    write_own_map("1000 20 new\n");
    assert_string_equal(jit_sample_afresh(file, &wanted, 0x1000), "new");
    assert_string_equal(name_at(symbol_index_jit(file, 1), 0x1000, before), "old");
    write_own_map(nullptr);
}

static const char *kernel_name(KernelCode *kernel, uint64_t address, uint64_t time) {
    Symbol symbol;

    return kernel_code_symbol(kernel, address, time, &symbol) ? symbol.name : "?";
}

/* Waits out the limit on its rate. */
static void kernel_look_again(KernelCode *kernel) {
    usleep(60000);
    kernel_code_refresh(kernel);
}

#define IMAGE                                                                                      \
    "1000 T _text\n1000 T _stext\n1100 T __memcpy\n1100 T memcpy\n1200 t __pfx_b\n"                \
    "1210 t b\n1300 D data\n2000 T _etext\n3000 t freed_after_boot\n"

static void test_kernel_code_comes_and_goes(void **state) {
    _cleanup_(kernel_code_freep) KernelCode *kernel = kernel_code_new();
    uint64_t start = clock_now();

    tree_put("/proc", "modules", "one 8192 0 - Live 0x10000");
    tree_put("/proc", "kallsyms",
             IMAGE "10100 t late\t[one]\n10000 t early\t[one]\n"
                   "90000 t bpf_prog_01_old\t[bpf]\n");
    assert_int_equal(kernel_code_image(kernel)->end, 0x2000);
    assert_string_equal(kernel_code_image(kernel)->name, "[kernel.kallsyms]_text");
    assert_string_equal(kernel_name(kernel, 0x1100, start), "memcpy");
    assert_string_equal(kernel_name(kernel, 0x1207, start), "?");
    assert_string_equal(kernel_name(kernel, 0x1fff, start), "b");
    assert_string_equal(kernel_name(kernel, 0x3000, start), "?");
    assert_string_equal(kernel_name(kernel, 0x100ff, start), "early");
    assert_string_equal(kernel_code_find(kernel, 0x10100, start)->name, "[one]");

    kernel_code_apply(kernel,
                      &(Record){.time = start + 1, .ksymbol = {0x90000, 16, .name = "new"}});
    kernel_code_apply(kernel, &(Record){.time = start + 2, .ksymbol = {0x90000, .flags = 1}});
    assert_string_equal(kernel_name(kernel, 0x90000, start), "bpf_prog_01_old");
    assert_string_equal(kernel_name(kernel, 0x90000, start + 1), "new");
    assert_string_equal(kernel_name(kernel, 0x90000, start + 2), "?");

    /* Between two looks, it may have been either module. */
    uint64_t unsure = clock_now();
    tree_put("/proc", "modules", "two 8192 0 - Live 0x10000");
    tree_put("/proc", "kallsyms", IMAGE "10000 t successor\t[two]\n");
    kernel_look_again(kernel);
    assert_string_equal(kernel_name(kernel, 0x10000, unsure), "?");
    assert_string_equal(kernel_name(kernel, 0x10000, clock_now()), "successor");
    assert_string_equal(kernel_name(kernel, 0x10000, start), "?");

    _cleanup_(kernel_code_freep) KernelCode *hidden = kernel_code_new();
    tree_put("/proc", "modules", "two 8192 0 - Live 0x0000");
    tree_put("/proc", "kallsyms", "0000 T _text\n0000 T _stext\n0000 T memcpy\n0000 T _etext\n");
    assert_int_equal(kernel_code_image(hidden)->start, 0);
    assert_null(kernel_code_find(hidden, 0x1100, start));
}

static void module_put_build_id(char id) {
    _cleanup_free_ char *path = xasprintf("%s/sys/module/one/notes/.note.gnu.build-id", tree_root);
    struct {
        Elf32_Nhdr header;
        char name[4], id[4];
    } note = {{4, 4, NT_GNU_BUILD_ID}, "GNU", {id}};

    tree_put("/sys/module/one/notes", ".note.gnu.build-id", "");
    _cleanup_close_ int fd = creat(path, 0600);
    assert_int_equal(io_write_all(fd, &note, sizeof(note)), 0);
}

static void test_rebuilt_module_at_its_old_address(void **state) {
    _cleanup_(kernel_code_freep) KernelCode *kernel = kernel_code_new();

    module_put_build_id('a');
    tree_put("/proc", "modules", "one 8192 0 - Live 0x10000");
    tree_put("/proc", "kallsyms", IMAGE "10000 t before\t[one]");
    assert_string_equal(kernel_name(kernel, 0x10000, clock_now()), "before");

    uint64_t serial = kernel_code_find(kernel, 0x10000, clock_now())->serial;
    kernel_look_again(kernel);
    assert_int_equal(kernel_code_find(kernel, 0x10000, clock_now())->serial, serial);

    module_put_build_id('b');
    tree_put("/proc", "kallsyms", IMAGE "10000 t after\t[one]");
    kernel_look_again(kernel);
    assert_string_equal(kernel_name(kernel, 0x10000, clock_now()), "after");
    assert_int_equal(kernel_code_find(kernel, 0x10000, clock_now())->build_id.bytes[0], 'b');
}

static void test_image_keeps_its_names_when_kallsyms_fails(void **state) {
    _cleanup_(kernel_code_freep) KernelCode *kernel = kernel_code_new();

    tree_put("/proc", "kallsyms", IMAGE);
    assert_string_equal(kernel_name(kernel, 0x1100, clock_now()), "memcpy");

    tree_put("/proc", "modules", "one 8192 0 - Live 0x10000");
    tree_put("/proc", "kallsyms", "");
    kernel_look_again(kernel);
    assert_string_equal(kernel_name(kernel, 0x10000, clock_now()), "?");
    assert_string_equal(kernel_name(kernel, 0x1100, clock_now()), "memcpy");
}

static void test_kernel_frames_that_tear_user_registers(void **state) {
    _cleanup_(kernel_code_freep) KernelCode *kernel = kernel_code_new();

    tree_put("/proc", "kallsyms",
             "1000 T _text\n1000 T __entry_text_start\n1000 T interrupt\n"
             "1100 T __entry_text_end\n1100 T schedule\n1200 t do_signal_stop\n"
             "1300 t __do_sys_rt_sigreturn\n1300 T alias\n1400 t setup_return.isra.0\n"
             "1500 T softirq\n2000 T _etext\n");

    const SignalCode *code = kernel_code_signals(kernel);
    assert_true(signal_code_was_running(code, (uint64_t[]){0x13ff}, 1));
    assert_true(signal_code_was_running(code, (uint64_t[]){0x1400, 0x1010}, 2));
    assert_true(signal_code_was_running(code, (uint64_t[]){0x1500, 0x1010, 0x1410}, 3));
    assert_false(signal_code_was_running(code, (uint64_t[]){0x1110, 0x1410, 0x1010}, 3));
    assert_false(signal_code_was_running(code, (uint64_t[]){0x12ff}, 1));
    assert_false(signal_code_was_running(code, (uint64_t[]){0x1500}, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_note_has_the_documented_bytes),
        cmocka_unit_test(test_index_agrees_with_a_plain_search),
        cmocka_unit_test(test_packed_symbols_keep_their_gaps),
        cmocka_unit_test_setup_teardown(test_jit_lines_as_runtimes_write_them, jit_setup,
                                        jit_teardown),
        cmocka_unit_test_setup_teardown(test_jit_later_lines_never_rename_earlier_samples,
                                        jit_setup, jit_teardown),
        cmocka_unit_test_setup_teardown(test_jit_map_that_is_started_over, jit_setup, jit_teardown),
        cmocka_unit_test(test_jit_map_that_was_rewritten_while_it_was_let_go),
        cmocka_unit_test(test_jit_names_do_not_pass_to_the_next_program_of_a_pid),
        tree_test(test_kernel_code_comes_and_goes),
        tree_test(test_rebuilt_module_at_its_old_address),
        tree_test(test_image_keeps_its_names_when_kallsyms_fails),
        tree_test(test_kernel_frames_that_tear_user_registers),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
