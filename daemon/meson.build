subdir('control')
subdir('incidents')
subdir('recorder')
subdir('store')

sources += files(
  'governor.c',
  'manager.c',
  'metrics-text.c',
  'metrics.c',
  'reload.c',
  'rolling.c',
  'schedule.c',
  'status.c',
  'timer.c',
  'worker.c',
)
