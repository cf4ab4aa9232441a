cmocka = dependency('cmocka')

foreach name : [
  'cgroup',
  'analysis',
  'cgroup-path',
  'binaries',
  'common',
  'metrics-text',
  'finisher',
  'perfdata',
  'merge',
  'metric-expr',
  'pace',
  'process-table',
  'elf',
  'event',
  'topdown-meter',
  'topdown-tables',
  'schedule',
  'settings',
  'store',
  'tap',
  'timespan',
  'trigger',
  'symbols',
  'unwind',
  'worker',
]
  test(name,
    executable('test-' + name, 'test-' + name + '.c', dependencies: [libtacho, cmocka]),
    env: {'TACHO_SOURCE': meson.project_source_root()},
    timeout: 120)
endforeach
