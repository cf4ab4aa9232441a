cli_sources = files(
  'main.c',
  'usage.c',
)
