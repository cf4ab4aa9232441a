sources += files(
  'symbols.c',
  'path-names.c',
  'record-decode.c',
  'record-encode.c',
)
