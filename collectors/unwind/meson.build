sources += files(
  'cfi.c',
  'go-frames.c',
  'leaf-code.c',
  'row-cache.c',
  'tables.c',
  'unwinder.c',
)
