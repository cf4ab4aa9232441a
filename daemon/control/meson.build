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
