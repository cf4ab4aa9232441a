sources += files(
  'architecture.c',
  'capability.c',
  'cgroup.c',
  'checkup.c',
  'cpu-id.c',
  'cpuinfo.c',
  'gauge.c',
  'host.c',
  'hotplug.c',
  'namespaces.c',
  'topology.c',
)
