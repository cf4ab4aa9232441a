sources += files(
  'known-code.c',
  'kernel-unwinder.c',
  'off-cpu.c',
  'outlet.c',
  'program.c',
  'waits.c',
)

bpf_arch = {'x86_64': 'x86', 'aarch64': 'arm64'}.get(host_machine.cpu_family(), '')
have_bpf = bpf_arch != '' and host_machine.endian() == 'little'

if have_bpf
  # For the headers of libbpf and the kernel, as the target has them.
  bpf_headers = meson.get_external_property('sys_root', '') + '/usr/include'
  multiarch = host_machine.cpu_family() + '-linux-gnu'

  clang = find_program('clang-22', 'clang', native: true, version: '>= 22')

  foreach name : ['on-cpu', 'off-cpu']
    sources += custom_target(
      input: 'programs' / name + '.bpf.c',
      output: name + '.bpf',
      depfile: name + '.bpf.d',
      command: [
        clang, '-target', 'bpfel', '-mcpu=v3', c_standard, '-O2', '-g',
        '-ffreestanding', '-fno-stack-protector', '-fno-strict-aliasing', '-Wall',
        get_option('werror') ? ['-Werror'] : [], '-D__TARGET_ARCH_' + bpf_arch,
        '-fdebug-compilation-dir=.', '-ffile-prefix-map=' + meson.project_source_root() + '=.',
        '-I', meson.project_source_root(),
        '-idirafter', bpf_headers, '-idirafter', bpf_headers / multiarch,
        '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
      ])
  endforeach
  sources += files('images.c')
else
  sources += files('no-programs.c')
endif
