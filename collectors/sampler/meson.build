sources += files(
  'merge.c',
  'sampler-plan.c',
  'ring.c',
  'tap.c',
)
