subdir('recorder')

sources += files(
  'worker.c',
)
