sources += files(
  'cgroup-names.c',
  'process.c',
  'doorbell.c',
  'process-scan.c',
  'process-table.c',
  'procfs.c',
  'tracker.c',
)
