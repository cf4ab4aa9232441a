sources += files(
  'intake.c',
  'output.c',
  'quality.c',
  'recorder.c',
  'recording.c',
  'scope.c',
  'spool.c',
  'window.c',
)
