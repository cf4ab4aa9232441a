sources += files(
  'cfi.c',
  'go-frames.c',
  'leaf-code.c',
  'row-cache.c',
  'tables.c',
  'torn-code.c',
  'unwinder.c',
)
