// NVBit asks every tool to compile this header once, with nvcc.
#include <nvbit_tool.h>
