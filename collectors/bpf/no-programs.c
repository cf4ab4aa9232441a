#include "collectors/bpf/program.h"

const ProgramImage on_cpu_image, off_cpu_image;
