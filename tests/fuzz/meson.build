# Each fuzz-NAME.c here is a target; scripts/fuzz links and runs them. Other builds only compile
# them, so that they keep up with the code and the linters see them.
found = run_command('find', meson.current_source_dir(), '-name', 'fuzz-*.c', '-printf', '%f\n',
  check: true)

foreach file : found.stdout().split()
  name = file.split('.')[0]
  # libFuzzer has no header that declares its entry point.
  c_args = ['-Wno-missing-prototypes']
  if get_option('fuzz')
    executable(name, file, c_args: c_args, link_args: '-fsanitize=fuzzer', dependencies: libtacho)
  elif not meson.is_cross_build()
    static_library(name, file, c_args: c_args, dependencies: libtacho)
  endif
endforeach
