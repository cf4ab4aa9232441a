subdir('metrics')

sources += files(
  'ini.c',
  'metric-files.c',
  'metric-table.c',
  'sampling.c',
  'setting-key.c',
  'settings.c',
  'trigger-settings.c',
  'value.c',
)
