executable('compose', 'compose.c', dependencies: libtacho)
