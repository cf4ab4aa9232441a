cli_sources = files(
  'main.c',
  'sampling-options.c',
  'terminal.c',
  'topdown-text.c',
  'topdown.c',
  'usage.c',
)
