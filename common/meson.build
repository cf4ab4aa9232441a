subdir('perfdata')

sources += files(
  'alloc.c',
  'buffer.c',
  'cgroup-path.c',
  'cpuset.c',
  'error.c',
  'io.c',
  'log.c',
  'number.c',
  'output-file.c',
  'strv.c',
  'sysroot.c',
  'text.c',
  'u64map.c',
)
