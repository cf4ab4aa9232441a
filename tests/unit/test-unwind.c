#include "tests/unit/unit.h"

#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <ucontext.h>

#include "collectors/bpf/program.h"
#include "collectors/unwind/go-frames.h"
#include "collectors/unwind/step.h"
#include "collectors/unwind/tables.h"
#include "collectors/unwind/unwinder.h"

#define FRAMES_MAX 64

static inline bool stack_read(StackMemory *memory, uint64_t address, uint64_t *ret) {
    if (memory && address - memory->start > memory->size - sizeof(*ret))
        return false;

    const void *live = (const void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
    memcpy(ret, memory ? memory->bytes + (address - memory->start) : live, sizeof(*ret));
    return true;
}

#if defined(__x86_64__) || defined(__aarch64__)
typedef struct Search {
    uint64_t address;
    UnwindRow row;
} Search;

static int search_object(struct dl_phdr_info *object, size_t size, void *userdata) {
    Search *search = userdata;

    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        uint64_t within = search->address - object->dlpi_addr - segment->p_vaddr;
        uint64_t offset = segment->p_offset + within;

        if (segment->p_type != PT_LOAD || within >= segment->p_filesz)
            continue;

        _cleanup_close_ int fd =
            open(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
        _cleanup_(buffer_done) Buffer rows = {};
        Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, nullptr);
        UnwindTables *tables = unwind_tables_new(elf);

        unwind_tables_put_chunk(tables, offset - offset % CHUNK_SIZE, &rows);
        unwind_tables_free(tables);
        elf_end(elf);

        _cleanup_free_ RowChunk *chunk = row_chunk_parse(rows.data, rows.size);
        assert_non_null(chunk);
        search->row = *row_chunk_find(chunk, offset);
        return 1;
    }
    return 0;
}

static UnwindState context_state(const mcontext_t *context) {
    UnwindState state = {.code_mask = unwind_code_mask()};

#if UNWIND_ARM64
    memcpy(state.registers, context->regs, sizeof(context->regs));
    state.registers[REGISTER_SP] = context->sp;
    state.pc = context->pc;
#else
    state.registers[REGISTER_SP] = context->gregs[REG_RSP];
    state.registers[REGISTER_FP] = context->gregs[REG_RBP];
    state.pc = context->gregs[REG_RIP];
#endif
    state.known = REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_FP);
    return state;
}

static int compare_and_walk(const void *a, const void *b) {
    void *frames[FRAMES_MAX];
    ucontext_t context;
    int n = backtrace(frames, FRAMES_MAX);

    getcontext(&context);
    UnwindState state = context_state(&context.uc_mcontext);

    /* A sanitizer's backtrace() has a frame of its own. */
    int i = frames[1] == __builtin_return_address(0) ? 1 : 2;
    assert_in_range(n, 6, FRAMES_MAX - 1);
    for (;; i++) {
        Search search = {.address = state_rule_address(&state)};

        assert_int_equal(dl_iterate_phdr(search_object, &search), 1);
        assert_int_equal(unwind_step(&state, &search.row, nullptr),
                         i < n ? UNWIND_GOES_ON : UNWIND_WHOLE);
        if (i == n)
            return 0;
        assert_int_equal(state.pc, (uintptr_t)frames[i]);
    }
}

/* Through this program, the C library and cmocka, down to the entry point. */
static void test_agrees_with_the_compilers_unwinder(void **unused) {
    elf_version(EV_CURRENT);
    qsort((int[]){2, 1}, 2, sizeof(int), compare_and_walk);
}
#else
static void test_agrees_with_the_compilers_unwinder(void **unused) {
    print_message("this architecture keeps frame-pointer chains\n");
    skip();
}
#endif

#define STACK 0x1000

static const uint64_t words[] = {STACK + 16, 0xaa, 0, 0xbb};
static const StackCopy copy = {STACK, sizeof(words), (const uint8_t *)words};

static UnwindState state_with(uint64_t sp, uint64_t fp) {
    return (UnwindState){
        .registers = {[REGISTER_SP] = sp, [REGISTER_FP] = fp},
        .known = REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_FP),
        .code_mask = UINT64_MAX,
        .interrupted = true,
    };
}

static void test_frame_pointers(void **unused) {
    const UnwindRow row = {.kind = ROW_FRAME_POINTER};
    UnwindState state = state_with(STACK, STACK);

    assert_int_equal(unwind_step(&state, &row, &copy), UNWIND_GOES_ON);
    assert_int_equal(state.pc, 0xaa);
    assert_int_equal(unwind_step(&state, &row, &copy), UNWIND_GOES_ON);
    assert_int_equal(state.pc, 0xbb);
    assert_int_equal(unwind_step(&state, &row, &copy), UNWIND_WHOLE);

    /* A register that is no frame pointer: zero, unaligned, or below the stack. */
    for (size_t i = 0; i < 3; i++) {
        state = state_with(STACK + 8, (uint64_t[]){0, STACK + 9, STACK}[i]);
        assert_int_equal(unwind_step(&state, &row, &copy), UNWIND_NO_RULE);
    }
}

static void test_a_failed_step_changes_nothing(void **unused) {
    UnwindRow row = {.kind = ROW_CFA, .cfa_register = REGISTER_SP, .cfa_offset = 16, .ra = -8};
    const UnwindState before = state_with(STACK, 7);
    UnwindState state = before;

    row.fp = -8;
    row.base = 4000;
    assert_int_equal(unwind_step(&state, &row, &copy), UNWIND_COPY_ENDED);
    row.cfa_offset = 0;
    assert_int_equal(unwind_step(&state, &row, &copy), UNWIND_BAD_STACK);
    row.cfa_register = REGISTER_BASE;
    assert_int_equal(unwind_step(&state, &row, &copy), UNWIND_NO_RULE);
    assert_int_equal(state.pc, before.pc);
    assert_memory_equal(state.registers, before.registers, sizeof(state.registers));
}

static void test_a_popped_register_keeps_its_value(void **unused) {
    const UnwindRow row = {
        .kind = ROW_CFA,
        .cfa_register = REGISTER_SP,
        .cfa_offset = 8,
        .ra = -8,
        .fp = -8,
        .base = SLOT_SAME,
    };
    UnwindState state = state_with(STACK, 7);

    assert_int_equal(unwind_step(&state, &row, &copy), UNWIND_GOES_ON);
    assert_int_equal(state.registers[REGISTER_FP], 7);
}

static void test_a_realigned_frame_that_was_left_is_not_popped_twice(void **unused) {
    const UnwindRow row = {
        .kind = ROW_CFA,
        .flags = ROW_SLOTS_FROM_FP,
        .cfa_register = REGISTER_SP,
        .cfa_offset = 8,
        .ra = -8,
        .base = SLOT_SAME,
    };
    UnwindState state = state_with(STACK + 8, STACK + 16);

    assert_int_equal(unwind_step(&state, &row, &copy), UNWIND_GOES_ON);
    assert_int_equal(state.pc, 0xaa);
    assert_int_equal(state.registers[REGISTER_FP], STACK + 16);
}

static void test_replies_are_checked(void **unused) {
    UnwindRow rows[] = {{.start = 0}, {.start = 5}, {.start = 6}, {.start = 4095}, {.start = 4095}};
    _cleanup_free_ RowChunk *chunk = row_chunk_parse(rows, 4 * sizeof(*rows));

    for (unsigned at = 0; at < CHUNK_SIZE; at++)
        assert_int_equal(row_chunk_find(chunk, CHUNK_SIZE + at) - chunk->rows,
                         (at >= 5) + (at >= 6) + (at >= 4095));

    assert_null(row_chunk_parse(rows, 0));
    assert_null(row_chunk_parse(rows, sizeof(*rows) + 1));
    assert_null(row_chunk_parse(rows + 1, sizeof(*rows)));
    assert_null(row_chunk_parse(rows, sizeof(rows)));
}

/* Debian's Go is older than this layout, so no recorded program has it. */
static void test_go_1_20_frame_sizes(void **unused) {
    struct {
        uint32_t magic;
        uint8_t padding[2], quantum, pointer_size;
        uint64_t n_functions, n_files, text, names_at, others[2], deltas_at, functions_at;
        uint8_t deltas[8];
        uint32_t functions[3];
        uint32_t names[4], sizes_at, more[5];
        uint8_t id, flags;
        char name[16];
    } table = {
        .magic = 0xfffffff1,
        .quantum = 1,
        .pointer_size = 8,
        .n_functions = 1,
        .text = 0x400000,
        .names_at = offsetof(typeof(table), name),
        .deltas_at = offsetof(typeof(table), deltas),
        .functions_at = offsetof(typeof(table), functions),
        .deltas = {0, 2, 4, 64, 10, 0},
        .functions = {0, 12, 32},
        .sizes_at = 1,
    };
    GoTable go = go_table_parse((Cursor){(const uint8_t *)&table, .left = sizeof(table)}, 0, 0);
    UnwindRow row;
    uint64_t end;

    assert_true(go_frames_find_row(&go, 0x400003, &row, &end));
    assert_int_equal(end, 0x400004);
    assert_int_equal(row.fp, SLOT_SAME);
    assert_true(go_frames_find_row(&go, end, &row, &end));
    assert_int_equal(row.cfa_offset, UNWIND_ARM64 ? 32 : 40);
    assert_false(go_frames_find_row(&go, 0x400020, &row, &end));

    table.flags = 2;
    assert_true(go_frames_find_row(&go, 0x400004, &row, &end));
    assert_int_equal(row.kind, ROW_SWITCH);

    strcpy(table.name, "runtime.mcall");
    assert_true(go_frames_find_row(&go, 0x400004, &row, &end));
    assert_int_equal(row.kind, ROW_ENTRY);
}

static void test_kernels_that_lock_up(void **unused) {
    assert_true(kernel_may_lock_up("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)"));
    assert_false(kernel_may_lock_up("6.1.0-13-amd64", "#1 SMP Debian 6.1.55-1 (2023-09-29)"));
    assert_true(kernel_may_lock_up("5.19.0-50-generic", "#50-Ubuntu SMP"));
    assert_true(kernel_may_lock_up("6.2.16", "#1"));
    assert_true(kernel_may_lock_up("6.4-rc7", "#1"));
    assert_false(kernel_may_lock_up("6.4.4", "#1"));
    assert_false(kernel_may_lock_up("6.5.0", "#1"));
    assert_false(kernel_may_lock_up("7.0.0", "#1"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_agrees_with_the_compilers_unwinder),
        cmocka_unit_test(test_frame_pointers),
        cmocka_unit_test(test_a_failed_step_changes_nothing),
        cmocka_unit_test(test_a_popped_register_keeps_its_value),
        cmocka_unit_test(test_a_realigned_frame_that_was_left_is_not_popped_twice),
        cmocka_unit_test(test_replies_are_checked),
        cmocka_unit_test(test_go_1_20_frame_sizes),
        cmocka_unit_test(test_kernels_that_lock_up),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
