sources += files(
  'perf-open-explain.c',
  'perf-open.c',
  'pmu-encode.c',
  'pmu-event.c',
  'pmu.c',
)
