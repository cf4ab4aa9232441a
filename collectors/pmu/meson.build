sources += files(
  'perf-open.c',
  'perf-open-explain.c',
)
