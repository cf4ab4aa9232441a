paths = {
  'BINDIR': get_option('prefix') / get_option('bindir'),
  'LIBEXECDIR': get_option('prefix') / get_option('libexecdir'),
  'CONFDIR': config_dir,
}
unit_dir = get_option('unit_dir')

foreach unit : ['tacho.service', 'tacho-capture@.service', 'tacho-ship.service',
                'tacho-trigger@.service']
  configure_file(input: unit + '.in', output: unit, configuration: paths, install_dir: unit_dir)
endforeach
install_data('tacho.socket', 'tacho-capture@.timer', 'tacho-ship.timer', install_dir: unit_dir)
install_data('tacho.sysusers', rename: 'tacho.conf', install_dir: 'lib/sysusers.d')
install_data('tacho.tmpfiles', rename: 'tacho.conf', install_dir: 'lib/tmpfiles.d')
install_data('tacho-ship', install_dir: get_option('libexecdir'))
