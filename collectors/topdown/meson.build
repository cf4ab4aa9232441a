sources += files(
  'counter-group.c',
  'metric-resolver.c',
  'topdown-choice.c',
  'topdown-counters.c',
  'topdown-meter.c',
  'topdown-recipe.c',
  'topdown-scope.c',
  'topdown-trial.c',
)
