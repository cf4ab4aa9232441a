# tacho(1) is made by running the program.
if meson.is_cross_build() or not find_program('lowdown', required: false).found()
  subdir_done()
endif

pages = {
  'tacho.1': ['record what a Linux host runs, all the time', tacho],
  'tacho.conf.5': ['settings of the tacho daemon', files('../docs/settings.md')],
  'tacho-guide.7': ['everyday tasks with tacho', files('../docs/operating.md')],
  'tacho-incidents.7': ['triggers, and the incidents that they save', files('../docs/incidents.md')],
  'tacho.service.8': ['the systemd units of tacho', files('../docs/systemd.md')],
  'tacho-ship.8': ['ship recordings, and monitor a fleet', files('../docs/fleet.md')],
}

foreach page, about : pages
  custom_target(page,
    command: [find_program('make-page'), page, about[0], '@INPUT@', pages.keys()],
    input: about[1],
    output: page,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
endforeach
