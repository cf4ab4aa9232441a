sources += files(
  'rule.c',
)
