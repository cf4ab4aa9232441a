sources += files(
  'ini.c',
  'sampling.c',
  'setting-key.c',
  'settings.c',
  'value.c',
)
