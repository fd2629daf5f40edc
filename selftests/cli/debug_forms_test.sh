#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Names and lines of binaries as they are shipped, held against those of the unstripped build.
. "$(dirname "$0")/../tap.sh"

tool=$build/selftests/lib/symbols_tool
HOME=$tmp
unset PERF_BUILDID_DIR DEBUGINFOD_URLS
cd "$tmp" || exit

# record ELF: into trace.ptm.
record() {
	"$tool" record "$1" "$tmp/$1" "$(head -n 1 addresses)" >trace.ptm
}

frames() {
	"$tool" frames trace.ptm <addresses >got
}

# survives_damage ELF SECTION SPAN: changes bytes among the section's first SPAN, in seeded ways.
survives_damage() {
	start=$(objdump -h "$1" | awk -v name="$2" '$2 == name { print $6 }')
	for seed in 1 2 3 4 5 6 7 8; do
		cp "$1" damaged
		awk -v seed="$seed" -v span="$3" 'BEGIN { srand(seed); for (i = 0; i < 4; i++)
			printf "%d %o\n", span ^ rand(), rand() * 256 }' | while read -r at byte; do
			printf %b "\\0$byte" |
				dd of=damaged bs=1 seek=$((0x$start + at)) conv=notrunc status=none
		done
		! cmp -s "$1" damaged && record damaged && frames || return
	done
}

cat >program.c <<'END'
#include <sys/stat.h>
struct stat status;
static inline __attribute__((always_inline)) long square_of(long x)
{
	return x * x;
}
static __attribute__((noipa)) long sum_of_squares(long n)
{
	long sum = 0;
	while (n--)
		sum += square_of(n);
	return sum;
}
void _start(void) { status.st_size = sum_of_squares(status.st_size); }
END
cc -O1 -g -nostdlib -static -o program program.c || bail_out "cannot compile"
objdump -d program | sed -n 's/^ *\([0-9a-f]*\):.*/\1/p' >addresses
addr2line -a -f -i -e program <addresses | sed 's/ (discriminator.*//' >wanted
like "the program has an inlined call" "$(cat wanted)" '^square_of$'

objcopy --compress-debug-sections=zstd program zstd
check "damaged zstd is survived" survives_damage zstd .debug_info 200
record zstd
rm zstd
frames
same "DWARF packed with zstd" got wanted

for flag in '' -5; do
	cp program one
	cp program two
	dwz $flag -m "$tmp/shared" one two
	record one
	mv shared "shared$flag.away"
	frames
	same "DWARF shared by dwz $flag goes into the recording" got wanted
done
sed s/square_of/square_to/g program.c >other.c
cc -O1 -g -nostdlib -static -o other other.c
cp other two
dwz -5 -m "$tmp/shared" other two
record one
frames
unlike "a supplementary file with another checksum is not used" "$(cat got)" 'square_to|program\.c'
check "a damaged .debug_sup is survived" survives_damage one .debug_sup 60

strip -o stripped program
objcopy --only-keep-debug program program.debug
objcopy --strip-debug program.debug symbols
xz symbols
objcopy --add-section .gnu_debugdata=symbols.xz stripped mini
check "damaged MiniDebugInfo is survived" survives_damage mini .gnu_debugdata 300
record mini
rm mini
frames
is "MiniDebugInfo" "$(awk 'NR % 3 == 2' got | uniq | xargs)" "sum_of_squares _start"

# served CACHE: frames, with the directory "server" as the debuginfod server.
served() {
	DEBUGINFOD_URLS=file://$tmp/server DEBUGINFOD_CACHE_PATH=$tmp/$1 \
		"$tool" frames trace.ptm <addresses >got
}

place=server/buildid/$(readelf -n program | sed -n 's/.*Build ID: //p')
mkdir -p "$place"
cp program.debug "$place/debuginfo"
record stripped
served cache
same "debuginfod gives the debug file" got wanted
DEBUGINFOD_CACHE_PATH=$tmp/cache "$tool" frames trace.ptm <addresses >got
unlike "only if DEBUGINFOD_URLS is set" "$(cat got)" sum_of_squares
cp other "$place/debuginfo"
served other-cache
unlike "and not one of another build" "$(cat got)" sum_of_squares

export GOCACHE="$build/go-cache"
cat >main.go <<'END'
package main

//go:noinline
func triangle(n int) (sum int) {
	for i := 0; i < n; i++ {
		sum += i
	}
	return
}

func main() { println(triangle(100)) }
END
# expect_go ELF: every 16th instruction of the program and the runtime, as Go's own tool sees it.
expect_go() {
	go tool objdump -s '^(main\.|runtime\.(gc|malloc))' "$1" |
		awk '/^TEXT/ { name = $2; sub(/(\.abi0)?\(SB\)$/, "", name) }
		$2 ~ /^0x/ && $1 !~ /^:/ && (name ~ /^main/ || ++n % 16 == 0) {
			print $2 >"addresses"; print name, $1 }' >wanted
}

go_frames() {
	"$tool" functions trace.ptm <addresses | sed 's| .*/| |' >got
}

go build -o go-plain main.go || bail_out "cannot build Go"
expect_go go-plain
like "Go's tool lists the program" "$(cat wanted)" '^main.triangle main.go:6$'
strip -o go-stripped go-plain
record go-stripped
go_frames
same "stripped Go has its names and lines" got wanted
check "a damaged table is survived" survives_damage go-stripped .gopclntab 300000

# As Go 1.26 writes it: a later magic, and the start of the code only in the module's data.
objcopy -O binary -j .gopclntab go-stripped table
{ head -c 176 /dev/zero && tail -c +25 table | head -c 8; } >module
printf '\361' | dd of=table conv=notrunc status=none
dd if=/dev/zero of=table bs=8 seek=3 count=1 conv=notrunc status=none
objcopy --update-section .gopclntab=table --add-section .go.module=module go-stripped go-later
record go-later
go_frames
same "also where the table does not say where the code starts" got wanted

for link in internal external; do
	go build -buildmode=pie -ldflags=-linkmode=$link -o go-pie main.go || bail_out "no PIE"
	go tool nm go-pie | awk '$3 ~ /^(main\.(main|triangle)|runtime\.mallocgc)$/ {
		print $1 }' >addresses
	strip go-pie
	record go-pie
	go_frames
	is "and as a PIE from the $link linker" "$(cut -d ' ' -f 1 got | xargs)" \
		"main.main main.triangle runtime.mallocgc"
done
done_testing
