install_data('tacho.bash', rename: 'tacho',
  install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('_tacho', install_dir: get_option('zsh_dir'))
