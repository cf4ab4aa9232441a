sources += files(
  'intake.c',
  'kernel-stacks.c',
  'output.c',
  'pace.c',
  'quality.c',
  'recorder.c',
  'recording.c',
  'scope.c',
  'spool.c',
  'waiting.c',
  'window.c',
)
