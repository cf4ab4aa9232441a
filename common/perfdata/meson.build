sources += files(
  'path-names.c',
  'record-decode.c',
  'record-encode.c',
)
