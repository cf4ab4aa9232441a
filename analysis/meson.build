sources += files(
  'demangle.c',
  'inputs.c',
  'interner.c',
  'namer.c',
  'objects.c',
  'replay.c',
  'space.c',
  'tasks.c',
  'topdown-breakdown.c',
  'topdown.c',
)
