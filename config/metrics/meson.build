metric_files = files(
  'arm64/ampereone/metrics.json',
  'arm64/hip08/metrics.json',
  'arm64/mapfile.csv',
  'arm64/neoverse-n1/metrics.json',
  'arm64/neoverse-n3-v3/metrics.json',
  'arm64/neoverse-v1-n2-v2/metrics.json',
  'arm64/standard.json',
  'kernel/shares/metrics.json',
  'kernel/total-slots/metrics.json',
  'x86/mapfile.csv',
  'x86/sierraforest/events.json',
  'x86/sierraforest/metrics.json',
  'x86/skylake/events.json',
  'x86/skylake/metrics.json',
  'x86/zen/events.json',
  'x86/zen/metrics.json',
)

sources += custom_target(
  input: metric_files,
  output: 'embedded-metrics.c',
  command: [find_program('../embed.py'), '@OUTPUT@', meson.current_source_dir(), '@INPUT@'])
