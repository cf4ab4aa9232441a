sources += files(
  'event-resolver.c',
  'event.c',
  'generic-event.c',
  'perf-open-explain.c',
  'perf-open.c',
  'pmu-encode.c',
  'pmu-event.c',
  'pmu.c',
  'tracepoint.c',
)
