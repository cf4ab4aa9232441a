sources += files(
  'architecture.c',
  'capability.c',
  'cgroup.c',
  'cpu-id.c',
  'cpuinfo.c',
  'host.c',
  'topology.c',
)
