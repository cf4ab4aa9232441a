cli_sources = files(
  'record.c',
  'workload.c',
  'host-view.c',
  'host.c',
  'main.c',
  'sampling-options.c',
  'terminal.c',
  'topdown-text.c',
  'topdown.c',
  'usage.c',
)
