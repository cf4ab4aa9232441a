cmocka = dependency('cmocka')

foreach name : [
  'cgroup-path',
  'common',
]
  test(name,
    executable('test-' + name, 'test-' + name + '.c', dependencies: [libtacho, cmocka]),
    env: {'TACHO_SOURCE': meson.project_source_root()},
    timeout: 120)
endforeach
