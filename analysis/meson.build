subdir('export')

sources += files(
  'build-finder.c',
  'debuginfod.c',
  'demangle.c',
  'diff.c',
  'inputs.c',
  'interner.c',
  'key.c',
  'namer.c',
  'objects.c',
  'replay.c',
  'report.c',
  'sample.c',
  'scan.c',
  'selection.c',
  'space.c',
  'symbol-search.c',
  'tally.c',
  'tasks.c',
  'topdown-breakdown.c',
  'topdown.c',
)
