project('tacho', 'c',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: ['warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'])

cc = meson.get_compiler('c')
# clang builds the fuzz targets.
if not cc.version().version_compare(cc.get_id() == 'clang' ? '>= 22' : '>= 16')
  error('tacho needs GCC 16 or later, not', cc.get_id(), cc.version() + '; name it in CC')
endif

# Meson 1.0 has no value of c_std for this.
c_standard = '-std=gnu23'
config_dir = get_option('prefix') / get_option('sysconfdir') / 'tacho'

add_project_arguments(
  c_standard,
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DTACHO_VERSION="@0@"'.format(meson.project_version()),
  '-DTACHO_CONFIG_FILE="@0@"'.format(config_dir / 'tacho.conf'),
  # The build folder, spelt so that Ninja knows the generated files in it for its own.
  '--embed-dir=.',
  '-fno-strict-aliasing',
  '-fstack-protector-strong',
  cc.get_supported_arguments(
    # Structures go to the kernel and into files whole, whichever union member they were given.
    '-fzero-init-padding-bits=all',
    '-Wformat=2', '-Wimplicit-fallthrough', '-Wmissing-prototypes', '-Wpointer-arith', '-Wshadow',
    '-Wundef', '-Wvla', '-Wwrite-strings'),
  # Callbacks have the parameters that their caller chose.
  '-Wno-unused-parameter',
  language: 'c')

# Recordings know a binary by this, and not every GCC asks for it by itself.
add_project_link_arguments('-Wl,--build-id', language: 'c')

libraries = [
  dependency('jansson'),
  dependency('libbpf', version: '>= 1.0'),
  dependency('libcap'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('liblzma'),
  dependency('libseccomp'),
  dependency('libsystemd'),
  dependency('libzstd'),
  dependency('threads'),
  dependency('zlib'),
  cc.find_library('iberty'),
  cc.find_library('m'),
  # A sanitizer wraps b64_ntop(), and the linker would then drop the library that it has to call.
  declare_dependency(link_args: '-Wl,--push-state,--no-as-needed,-lresolv,--pop-state'),
]

# The layers, lowest first. Each adds to `sources` and includes only from those before it.
sources = []
subdir('common')
subdir('config')
subdir('collectors')
subdir('analysis')
subdir('daemon')

top = include_directories('.')
libtacho = declare_dependency(
  link_with: static_library('tacho', sources, include_directories: top, dependencies: libraries),
  include_directories: top,
  dependencies: libraries)

subdir('cli')
tacho = executable('tacho', cli_sources, dependencies: libtacho, install: true)

meson.add_install_script('scripts/install-settings', files('config/tacho.conf'), config_dir)
install_data('config/prometheus-alerts.yml')
subdir('completions')
subdir('man')
subdir('systemd')

if get_option('tests')
  subdir('tests')
endif
