sources += files(
  'excerpt.c',
  'keeper.c',
  'retention.c',
  'shelf.c',
  'store.c',
  'window-file.c',
)
