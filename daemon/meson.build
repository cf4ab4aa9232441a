subdir('control')
subdir('incidents')
subdir('recorder')
subdir('store')

sources += files(
  'governor.c',
  'manager.c',
  'reload.c',
  'rolling.c',
  'schedule.c',
  'status.c',
  'timer.c',
  'worker.c',
)
