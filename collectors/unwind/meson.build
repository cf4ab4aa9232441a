sources += files(
  'cfi.c',
  'go-frames.c',
  'row-cache.c',
  'tables.c',
  'unwinder.c',
)
