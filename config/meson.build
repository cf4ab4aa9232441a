sources += files(
  'sampling.c',
  'value.c',
)
