sources += files(
  'cgroup-names.c',
  'process.c',
  'process-scan.c',
  'process-table.c',
  'procfs.c',
  'tracker.c',
)
