#pragma once

/* A made-up sys/ and proc/, which is the sysroot while a test runs. */

#include <ftw.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "common/sysroot.h"

static char *tree_root;

static inline int tree_setup(void **state) {
    tree_root = xstrdup("/tmp/tacho-tree-XXXXXX");
    return mkdtemp(tree_root) ? sysroot_set(tree_root) : -1;
}

static inline int tree_remove(const char *path, const struct stat *status, int kind,
                              struct FTW *at) {
    return remove(path);
}

static inline int tree_teardown(void **state) {
    _cleanup_free_ char *root = TAKE_PTR(tree_root);

    sysroot_set(nullptr);
    return nftw(root, tree_remove, 16, FTW_DEPTH | FTW_PHYS);
}

#define tree_test(function) cmocka_unit_test_setup_teardown(function, tree_setup, tree_teardown)

/* Writes a line to a file, making the folders above it. */
static inline void tree_put(const char *folder, const char *name, const char *line) {
    _cleanup_free_ char *path = xasprintf("%s%s/%s", tree_root, folder, name);

    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }

    _cleanup_(fclosep) FILE *file = fopen(path, "w");
    assert(file);
    fprintf(file, "%s\n", line);
}
