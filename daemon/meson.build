subdir('incidents')
subdir('recorder')

sources += files(
  'worker.c',
)
