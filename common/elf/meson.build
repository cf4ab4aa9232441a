sources += files(
  'elf-extent.c',
  'elf-file.c',
  'elf-functions.c',
  'elf-plt.c',
  'elf-symbols.c',
  'go-table.c',
)
