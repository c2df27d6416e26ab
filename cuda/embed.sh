#!/bin/sh
# Writes the C file that embeds compiled kernels: embed.sh TOOLKIT [sm_86.cubin | sm_61.ptx]...
set -eu
toolkit=$1
shift

echo '#include "cuda/images.h"'
echo "/* The assembler reads the images, so their checksum below is what tells a cache of a change. */"
index=0
for file; do
    index=$((index + 1))
    printf 'extern const char kernel_image_%d[];\n' $index
    printf '__asm__(".pushsection .rodata; .balign 64; kernel_image_%d: ' $index
    printf '.incbin \\"%s\\"; .byte 0; .popsection");\n' "$file"
done

echo 'static const struct kernel_image list[] = {'
index=0
for file; do
    index=$((index + 1))
    name=${file##*sm_}
    case $file in *.ptx) portable=true ;; *) portable=false ;; esac
    printf '    {%d, %s, kernel_image_%d},\n' "${name%%.*}" $portable $index
done
echo '    {0, false, 0},'
echo '};'
checksum=$(cat "$@" </dev/null | cksum | cut -d ' ' -f 1)
printf 'const struct kernel_images kernel_images = {%d, "%08x", list};\n' "$toolkit" "$checksum"
