sources += files(
  'elf-stub.c',
  'folded.c',
  'html.c',
  'kernel-list.c',
  'pprof.c',
  'stacks.c',
  'symbols.c',
)

foreach part : ['page.css', 'page.html', 'page.js']
  sources += custom_target(
    input: ['quote.sed', part],
    output: part + '.h',
    command: [find_program('sed'), '-f', '@INPUT0@', '@INPUT1@'],
    capture: true)
endforeach
