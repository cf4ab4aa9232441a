# Programs with known behaviour, for the end-to-end tests to record.

foreach side : ['left', 'right']
  executable('acts-' + side, 'acts.c',
    c_args: ['-DBURN=burn_' + side, '-fno-omit-frame-pointer', '-fno-pie'],
    link_args: ['-no-pie'],
    dependencies: dependency('threads'),
    override_options: ['b_sanitize=none', 'optimization=2'])
  shared_module('acts-' + side, 'acts-library.c',
    c_args: ['-DBURN=burn_library_' + side, '-fno-omit-frame-pointer'],
    override_options: ['b_sanitize=none', 'optimization=2'])
endforeach
# The same call chains, as different compilers' flags and linkers lay them out.
exact_frames = ['-fno-optimize-sibling-calls', '-fomit-frame-pointer', '-fno-builtin-strlen',
                cc.get_supported_arguments('-fno-ipa-icf', '-fno-ipa-sra', '-fno-ipa-cp')]
as_written = ['b_sanitize=none', 'optimization=2', 'b_lto=false']
chains_variants = {
  'chains': [[], []],
  'chains-fixed': [['-fno-pie'], ['-no-pie']],
  'chains-static': [[], ['-static']],
  'chains-debug-frame': [['-g', '-fno-asynchronous-unwind-tables', '-fno-unwind-tables'], []],
  'chains-frame-pointers': [['-fno-omit-frame-pointer'], []],
}
if host_machine.cpu_family() == 'aarch64'
  chains_variants += {'chains-signed': [['-mbranch-protection=standard'], []]}
elif cc.has_link_argument('-fuse-ld=lld')
  chains_variants += {'chains-lld': [[], ['-fuse-ld=lld']]}
endif
foreach name, flags : chains_variants
  executable(name, 'chains.c', c_args: exact_frames + flags[0], link_args: flags[1],
    dependencies: dependency('threads'), override_options: as_written)
endforeach

foreach name, size : {'a': 400, 'b': 800}
  shared_module('plugin-' + name, 'plugin.c', name_prefix: '', override_options: as_written,
    c_args: exact_frames + ['-DPLUGIN=' + name, '-DFRAME_SIZE=@0@'.format(size)])
endforeach
executable('jumps', 'jumps.c', override_options: as_written,
  c_args: exact_frames + ['-fexceptions', '-falign-functions=1', cc.get_supported_arguments(
    '-fno-toplevel-reorder', '-fno-reorder-blocks-and-partition', '-fcf-protection=none')])
executable('plugin-host', 'plugin-host.c', override_options: as_written)
executable('waits', 'waits.c', c_args: exact_frames, dependencies: dependency('threads'),
  override_options: as_written)

executable('jit', 'jit.c', c_args: ['-fomit-frame-pointer'],
  override_options: ['b_sanitize=none', 'optimization=2'])
executable('bpf-burn', 'bpf-burn.c', override_options: ['b_sanitize=none', 'optimization=2'])
