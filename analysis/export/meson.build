sources += files(
  'elf-stub.c',
  'folded.c',
  'html.c',
  'kernel-list.c',
  'pprof.c',
  'stacks.c',
  'symbols.c',
)
