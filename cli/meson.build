cli_sources = files(
  'main.c',
  'sampling-options.c',
  'terminal.c',
  'usage.c',
)
