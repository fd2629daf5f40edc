#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Names, lines and inlined frames, held against binutils; and finding the right file for them.
. "$(dirname "$0")/../tap.sh"

tool=$build/selftests/lib/symbols_tool
HOME=$tmp
unset PERF_BUILDID_DIR
cd "$tmp" || exit

cat >inner.h <<'END'
namespace shapes {
template <typename T> struct Box {
	volatile T side;
	__attribute__((always_inline)) T area() { return side * side; }
	__attribute__((always_inline)) T volume()
	{
		side = area();
		return side + VALUE;
	}
};
}
END
cat >program.cc <<'END'
#include "inner.h"
shapes::Box<int> box;
namespace app {
__attribute__((noinline)) int measure(int scale)
{
	box.side = scale;
	return box.volume();
}
}
extern "C" void _start() { box.side = app::measure(box.side); }
END

# compile NAME FLAG...
compile() {
	name=$1
	shift
	c++ -O2 -g -fno-align-functions -nostdlib -static -fno-stack-protector -DVALUE=1 -o "$name" program.cc "$@" 2>err ||
		bail_out "cannot compile: $(cat err)"
}

addresses_of() {
	objdump -d "$1" | sed -n 's/^ *\([0-9a-f]*\):.*/\1/p'
}

# record ELF [PATH]: into trace.ptm.
record() {
	"$tool" record "$1" "$tmp/${2:-$1}" "$measure" >trace.ptm
}

frames() {
	"$tool" frames trace.ptm "$@" <addresses >got
}

expect_frames_of() {
	measure=$(nm "$1" | sed -n 's/ T _ZN3app7measureEi//p')
	addresses_of "$1" >addresses
	addr2line -a -f -i -e "$1" <addresses | c++filt -p | sed 's/ (discriminator.*//' >wanted
}

for flags in -gdwarf-4 -gdwarf-5 '-gdwarf-5 -gz'; do
	# shellcheck disable=SC2086
	compile program $flags
	expect_frames_of program
	record program
	rm program
	frames
	same "frames and lines equal addr2line's, with $flags" got wanted
done
like "they include a call that is inlined twice" "$(paste -s -d ' ' got)" \
	'shapes::Box<int>::area [^ ]*/inner.h:4 shapes::Box<int>::volume [^ ]*:7 app::measure [^ ]*:7'

# split ELF: leaves it stripped, and its symbols and DWARF in ELF.debug.
split() {
	expect_frames_of "$1"
	objcopy --only-keep-debug "$1" "$1.debug"
	objcopy --strip-all --add-gnu-debuglink="$1.debug" "$1"
}

compile program
compile other -UVALUE -DVALUE=2
split other
split program
id=$(readelf -n program | sed -n 's/.*Build ID: //p')
other_id=$(readelf -n other | sed -n 's/.*Build ID: //p')
by_id=.build-id/${id%"${id#??}"}/${id#??}

record program
mkdir -p away "root/usr/lib/debug/${by_id%/*}"
mv program.debug away
frames
same "a debug file goes into the recording" got wanted

record program
frames
like "without one, a function is named by its place" "$(cat got)" "^program\+0x${measure##*0000}$"
cp away/program.debug "root/usr/lib/debug/$by_id.debug"
frames root
same "it is found later by build ID, under the sysroot" got wanted
cp other.debug "root/usr/lib/debug/$by_id.debug"
cp other.debug program.debug
frames root
like "that of another build is not used" "$(cat got)" "^program\+0x${measure##*0000}$"

compile plain -Wl,--build-id=none
split plain
record plain
frames
same "without a build ID, the link's CRC finds it" got wanted
echo >>plain.debug
record plain
frames
like "and refuses another" "$(cat got)" '^plain\+0x[0-9a-f]+$'

# The last chunk of kind 4 holds the debug file, and its bytes start at 48.
compile named
objcopy --only-keep-debug named named.debug
objcopy --strip-debug --add-gnu-debuglink=named.debug named
record named
frames
like "while it is whole, it gives the lines" "$(cat got)" 'program\.cc'
chunk=$(LC_ALL=C grep -aboP '\xf5chk\x04\x00' trace.ptm | tail -n 1 | cut -d : -f 1)
printf X | dd of=trace.ptm bs=1 seek=$((chunk + 48)) conv=notrunc status=none
frames
unlike "a damaged debug file costs the lines" "$(cat got)" 'program\.cc'
like "but not the program's own names" "$(cat got)" '^app::measure$'

# The recording names a file that it could not store.
record program gone
fails "missing code is a gap that names the file and the fix" 3 'gone.*--sysroot' \
	ptdump stat --strict trace.ptm
like "info says so too" "$(ptdump info trace.ptm 2>&1 | paste -s)" "missing +$id .*--sysroot"
mkdir -p ".debug/$by_id"
cp program gone
cp program ".debug/$by_id/elf"
fails "an equal build ID, at its path or in perf's cache, is not enough" 3 'gone.*--sysroot' \
	ptdump stat --strict trace.ptm
for place in "sysroot$tmp/gone" sysroot/gone "sysroot/$by_id/elf" "sysroot/.debug/$by_id/elf"; do
	rm -rf sysroot
	mkdir -p sysroot "${place%/*}"
	cp other "$place"
	fails "another build at ${place#*"$tmp"} is not used, and both IDs are named" 3 "$other_id.*$id" \
		ptdump stat --strict --sysroot sysroot trace.ptm
	cp program "$place"
	check "the right one there is" ptdump stat --strict --sysroot sysroot trace.ptm
done

# Each line: a symbol, and the name to show for it.
cat >names <<'END'
_ZNSt6vectorIiSaIiEE9push_backERKi std::vector<int, std::allocator<int> >::push_back
_ZN12_GLOBAL__N_14workEv.cold (anonymous namespace)::work.cold
_ZN3app6MatrixmlERKS0_ app::Matrix::operator*
_ZN4core3fmt5write17h0123456789abcdefE core::fmt::write
_ZN3app4main28_$u7b$$u7b$closure$u7d$$u7d$17h5f3b8c21d90a47e6E.llvm.42 app::main::{{closure}}
_ZN45_$LT$app..Point$u20$as$u20$core..ops..Add$GT$3add17h8a1c07f4be2953d6E <app::Point as core::ops::Add>::add
_RNvNtCs1234_7mycrate6parser5parse mycrate::parser::parse
_RINvCs1234_7mycrate4sortmEB2_ mycrate::sort::<u32>
_Znot_mangled _Znot_mangled
END
awk '{ printf ".type \"%s\", @function\n\"%s\": ret\n", $1, $1 }' names >names.s
cc -nostdlib -static -Wl,-e,0,-z,noexecstack -o names.elf names.s
addresses_of names.elf >addresses
record names.elf
frames
is "C++ and Rust are demangled" "$(awk 'NR % 3 == 2' got)" "$(cut -d ' ' -f 2- names)"
done_testing
