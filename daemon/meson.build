subdir('recorder')

sources += files(
)
