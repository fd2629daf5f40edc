#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Source lines of the kernel and its modules, held against addr2line on a copy linked where they ran.
. "$(dirname "$0")/../tap.sh"

tool=$build/selftests/lib/symbols_tool
cd "$tmp" || exit

cat >code.c <<'END'
volatile long sink;
static inline __attribute__((always_inline)) long square_of(long x)
{
	return x * x + EXTRA;
}
__attribute__((noipa)) static long sum_of_squares(long n)
{
	long sum = 0;
	while (n--)
		sum += square_of(n);
	return sum;
}
void entry(void) { sink = sum_of_squares(sink); }
__attribute__((section(".text.unlikely"))) void seldom(void)
{
	sink = square_of(sink);
}
END
compile() {
	cc -O1 -g -mcmodel=kernel -fno-pie -fno-stack-protector -c code.c "$@" || bail_out "cannot compile"
}

# link OBJECT ADDRESS ELF
link() {
	ld -e entry -Ttext="$2" -o "$3" "$1" || bail_out "cannot link"
}

# ran NAME ADDRESS: records code.o as that kernel code.
ran() {
	link code.o "$2" loaded
	objdump -d loaded | sed -n 's/^\([0-9a-f]*\):.*/\1/p' >addresses
	addr2line -a -f -i -e loaded <addresses | sed 's/ (discriminator.*//' >wanted
	objcopy -O binary -j .text loaded text
	nm -n loaded | grep -i ' t ' >kallsyms
	"$tool" kernel "$1" text kallsyms "$2" >trace.ptm
}

frames() {
	"$tool" frames trace.ptm "$@" <addresses >got
}

compile -DEXTRA=0 -o code.o
compile -DEXTRA=sink -o other.o
mkdir tree
link code.o 0xffffffff81000000 tree/vmlinux
link other.o 0xffffffff81000000 other
debug=root/usr/lib/debug
mkdir -p $debug/boot $debug/lib/modules/1.2.3/kernel/fs

ran '[kernel]' 0xffffffff9a200000
like "the code has an inlined call" "$(cat wanted)" '^square_of$'
frames root
unlike "kallsyms alone gives no lines" "$(cat got)" 'code\.c'
cp tree/vmlinux $debug/boot/vmlinux-1.2.3
frames root
same "the debug package gives those of a kernel that KASLR moved" got wanted
cp other $debug/boot/vmlinux-1.2.3
frames root
unlike "but not if it is another build" "$(cat got)" 'code\.c'
like "--vmlinux gives them" "$(ptdump top --by line --vmlinux tree/vmlinux trace.ptm)" 'code\.c:'
fails "and refuses another build" 1 'other is not a build' ptdump top --vmlinux other trace.ptm
cp text kernel.text
cp kallsyms kernel.kallsyms

ran '[my_fs]' 0xffffffffc0123000
for packing in none zlib zstd; do
	objcopy --compress-debug-sections=$packing code.o $debug/lib/modules/1.2.3/kernel/fs/my-fs.ko
	frames root
	same "a module's sections are placed, with DWARF packed by $packing" got wanted
done
like "--vmlinux takes a module too" "$(ptdump top --by line --vmlinux code.o trace.ptm)" 'code\.c:'
fails "of the same build" 1 'other.o is not a build' ptdump top --vmlinux other.o trace.ptm

"$tool" kernel '[my_fs]' text kallsyms 0xffffffffc0123000 \
	'[kernel]' kernel.text kernel.kallsyms 0xffffffff9a200000 >both.ptm
mkdir tree/fs
cp code.o tree/fs/my-fs.ko
printf 'fs/my.o\nfs/my-fs.o\n' >tree/modules.order
like "a kernel brings the modules of its build tree" \
	"$(ptdump top --by line --vmlinux tree/vmlinux both.ptm)" 'code\.c:.*my_fs'

survives_damage() {
	module=$debug/lib/modules/1.2.3/kernel/fs/my-fs.ko
	for seed in $(seq 20); do
		cp code.o "$module"
		awk -v seed="$seed" -v size="$(wc -c <code.o)" 'BEGIN { srand(seed)
			for (i = 0; i < 6; i++) printf "%d %o\n", size * rand(), rand() * 256 }' |
			while read -r at byte; do
				printf %b "\\0$byte" | dd of="$module" bs=1 seek="$at" conv=notrunc status=none
			done
		frames root || return
	done
}
check "a damaged module is survived" survives_damage
done_testing
