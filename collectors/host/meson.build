sources += files(
  'capability.c',
)
