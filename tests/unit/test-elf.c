/* Which function of an ELF file holds an address. */

#include <fcntl.h>
#include <link.h>

#include "common/elf/elf-functions.h"
#include "tests/unit/unit.h"

typedef struct SymbolImage {
    Elf64_Ehdr header;
    Elf64_Shdr sections[3];
    Elf64_Sym symbols[500];
    char names[1000];
} SymbolImage;

static Elf *symbol_image_open(SymbolImage *image) {
    image->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                    BYTE_ORDER == BIG_ENDIAN ? ELFDATA2MSB : ELFDATA2LSB, EV_CURRENT},
        .e_shoff = offsetof(SymbolImage, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = ELEMENTSOF(image->sections),
    };
    image->sections[1] = (Elf64_Shdr){.sh_type = SHT_SYMTAB,
                                      .sh_offset = offsetof(SymbolImage, symbols),
                                      .sh_size = sizeof(image->symbols),
                                      .sh_link = 2};
    image->sections[2] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                      .sh_offset = offsetof(SymbolImage, names),
                                      .sh_size = sizeof(image->names)};
    return elf_memory((char *)image, sizeof(*image));
}

static const Elf64_Sym *symbol_image_find(const SymbolImage *image, uint64_t address) {
    const Elf64_Sym *innermost = nullptr;

    for (const Elf64_Sym *symbol = image->symbols;
         symbol < image->symbols + ELEMENTSOF(image->symbols); symbol++)
        if (address - symbol->st_value < symbol->st_size &&
            (!innermost || symbol->st_value > innermost->st_value))
            innermost = symbol;
    return innermost;
}

/* Symbols that nest, cross the index's blocks, outgrow them and share their buckets. */
static void test_elf_symbols_agree_with_a_plain_search(void **state) {
    static SymbolImage image;
    const Elf64_Sym *end = image.symbols + ELEMENTSOF(image.symbols);
    uint64_t seed = 7;

    for (Elf64_Sym *symbol = image.symbols; symbol < end; symbol++) {
        uint64_t size_max = 2 << random_next(&seed) % 18, start = random_next(&seed) % (16 * MIB);

        image.names[2 * (symbol - image.symbols)] = 'f';
        *symbol = (Elf64_Sym){.st_name = 2 * (symbol - image.symbols),
                              .st_info = STT_FUNC,
                              .st_shndx = 1,
                              .st_value = 1 + start,
                              .st_size = 1 + random_next(&seed) % size_max};
    }

    _cleanup_(elf_endp) Elf *elf = symbol_image_open(&image);
    _cleanup_(elf_functions_done) ElfFunctions functions = {.elf = elf};

    for (const Elf64_Sym *edge = image.symbols; edge < end; edge++)
        for (int i = 0; i < 4; i++) {
            uint64_t address = edge->st_value + (i / 2 ? edge->st_size : 0) - i % 2;
            const Elf64_Sym *expected = symbol_image_find(&image, address);
            ElfFunction found = elf_functions_find(&functions, address);

            assert_int_equal(found.size > 0, expected != nullptr);
            if (!expected)
                continue;
            assert_ptr_equal(found.name, image.names + expected->st_name);

            /* The answer holds for all that it claims. */
            for (const Elf64_Sym *other = image.symbols; other < end; other++)
                if (other->st_value - found.start < found.size)
                    assert_ptr_equal(symbol_image_find(&image, other->st_value), expected);
            assert_ptr_equal(symbol_image_find(&image, found.start), expected);
        }
}

/* The recorder keeps an answer for its whole range, so none may reach over another's. */
static void test_two_symbols_with_one_start(void **state) {
    static SymbolImage image = {
        .names = "\0longer_name\0short",
        .symbols = {{.st_name = 1, STT_FUNC, .st_shndx = 1, .st_value = 4096, .st_size = 10},
                    {.st_name = 13, STT_FUNC, .st_shndx = 1, .st_value = 4096, .st_size = 100}},
    };
    _cleanup_(elf_endp) Elf *elf = symbol_image_open(&image);
    _cleanup_(elf_functions_done) ElfFunctions functions = {.elf = elf};
    ElfFunction head = elf_functions_find(&functions, 4096 + 9);
    ElfFunction rest = elf_functions_find(&functions, 4096 + 10);

    assert_string_equal(head.name, "longer_name");
    assert_int_equal(head.start + head.size, 4096 + 10);
    assert_string_equal(rest.name, "short");
    assert_int_equal(rest.start, 4096 + 10);
    assert_int_equal(rest.size, 90);
}

int aliased(int x);
__attribute__((noinline)) int aliased(int x) {
    return x * 37 + 1;
}
int aliased_but_weak(int x) __attribute__((weak, alias("aliased")));
int _aliased_with_underscore(int x) __attribute__((alias("aliased")));
int alias(int x) __attribute__((alias("aliased")));

/* Runs on each architecture, with that linker's stubs. */
static void test_functions_of_this_program(void **state) {
    _cleanup_close_ int fd = open("/proc/self/exe", O_RDONLY);
    _cleanup_(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, nullptr);
    _cleanup_(elf_functions_done) ElfFunctions functions = {.elf = elf};
    ElfFunction found =
        elf_functions_find(&functions, (uintptr_t)aliased + 2 - _r_debug.r_map->l_addr);
    GElf_Shdr plt, relocations;

    assert_string_equal(found.name, "aliased");

    ElfFunction extent = {.address = found.address};
    assert_true(elf_extent_find(elf, &extent));
    assert_int_equal(extent.start, found.start);
    assert_int_equal(extent.size, found.size);

    /* This call makes the stub that is looked for. */
    assert_int_equal(usleep(0), 0);

    size_t n_stubs = 0, n_usleep = 0;
    assert_true(elf_file_section(elf, ".plt.sec", &plt) || elf_file_section(elf, ".plt", &plt));
    for (uint64_t at = plt.sh_addr; at < plt.sh_addr + plt.sh_size; at += found.size) {
        found = elf_functions_find(&functions, at);
        assert_true(found.stub);
        n_stubs += *found.name != '\0';

        _cleanup_(buffer_done) Buffer name = {};
        elf_function_put_name(&found, &name);
        n_usleep += streq((char *)name.data, "usleep@plt");
    }
    assert_non_null(elf_file_section(elf, ".rela.plt", &relocations));
    assert_int_equal(n_stubs, relocations.sh_size / relocations.sh_entsize);
    assert_int_equal(n_usleep, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_elf_symbols_agree_with_a_plain_search),
        cmocka_unit_test(test_two_symbols_with_one_start),
        cmocka_unit_test(test_functions_of_this_program),
    };

    elf_version(EV_CURRENT);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
