/* Stands in for the compiled kernels, so that programs linked with it run on the emulator where
 * there is no nvcc. The emulator has the kernels' code, and reads only an image's heading. */
#include "cuda/images.h"
#include "cuda/kernels/arguments.h"
#include "tests/emulator/emulator.h"

#define ENTRY(name, threads) ".entry " #name "(\n"
#define BAD_ENTRY(name) ".entry bad_" #name "(\n"
#define TEXT(capability)                                                                           \
    ".version 7.8\n.target sm_" #capability "\n" BAD_KERNELS(BAD_ENTRY) KERNELS(ENTRY)

static const struct kernel_image list[] = {
    {75, false, TEXT(75)}, {80, false, TEXT(80)}, {86, false, TEXT(86)},
    {90, true, TEXT(90)},  {0, false, NULL},
};

const struct kernel_images kernel_images = {11080, "stand-in", list};
