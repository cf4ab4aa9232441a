# tacho(1) is made by running the program.
if meson.is_cross_build() or not find_program('lowdown', required: false).found()
  subdir_done()
endif

pages = {
  'tacho.1': ['record what a Linux host runs, all the time', tacho],
}

foreach page, about : pages
  custom_target(page,
    command: [find_program('make-page'), page, about[0], './@INPUT@', pages.keys()],
    input: about[1],
    output: page,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
endforeach
