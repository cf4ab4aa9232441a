subdir('elf')
subdir('perfdata')

sources += files(
  'alloc.c',
  'buffer.c',
  'cgroup-path.c',
  'cpuset.c',
  'error.c',
  'host-info.c',
  'io.c',
  'log.c',
  'memory.c',
  'metric-expr.c',
  'number.c',
  'output-file.c',
  'size.c',
  'strv.c',
  'sysroot.c',
  'text.c',
  'thread.c',
  'timespan.c',
  'u64map.c',
)
