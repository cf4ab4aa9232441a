sources += files(
  'incident-file.c',
  'incident.c',
  'logbook.c',
  'rule.c',
  'triggers.c',
  'watch.c',
)
