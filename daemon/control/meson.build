# The daemon serves the interface files as they stand.
interfaces = configuration_data()
foreach macro, file : {
  'CONTROL_DESCRIPTION': 'io.tacho.control.varlink',
  'SERVICE_DESCRIPTION': 'org.varlink.service.varlink',
}
  interfaces.set_quoted(macro, import('fs').read(file).replace('\n', '\\n'))
endforeach
configure_file(output: 'interfaces.h', configuration: interfaces)

sources += files(
  'capture.c',
  'control.c',
  'delivery.c',
  'dump.c',
  'list.c',
  'listener.c',
  'trigger.c',
  'varlink-dispatch.c',
  'varlink-message.c',
  'varlink-server.c',
)
