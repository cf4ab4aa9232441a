sources += files(
  'inputs.c',
)
