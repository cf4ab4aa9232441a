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
