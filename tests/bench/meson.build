executable('crowd', 'crowd.c', dependencies: dependency('threads'),
  override_options: ['b_sanitize=none'])
executable('bare', 'bare.c', dependencies: dependency('libzstd'),
  override_options: ['b_sanitize=none'])
executable('rings', 'rings.c', dependencies: libtacho)
executable('map-calls', 'map-calls.c', dependencies: dependency('libbpf'))
