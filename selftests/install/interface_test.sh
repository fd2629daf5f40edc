#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The library's promise: its headers, its symbols and its ABI.
. "$(dirname "$0")/../tap.sh"

library=$build/libptmod.so
cd "$top/lib/include" || exit

each_header_compiles() {
	for header in ptmod/*.h ../../uapi/ptmod.h; do
		printf '#include "%s"\n#include "%s"\nextern int more;\n' "$header" "$header" \
			>"$tmp/$(echo "$header" | tr ./ __).h.c"
	done
	"$@" -Wall -Wextra -Werror -fsyntax-only -I. "$tmp"/*.h.c
}

for compiler in 'gcc -std=c99' 'clang -std=c17' 'g++ -x c++ -std=c++11' 'clang++ -x c++ -std=c++20'; do
	# shellcheck disable=SC2086
	check "each header compiles alone: $compiler" each_header_compiles $compiler
done

echo '#include <ptmod/ptmod.h>' >"$tmp/all.cc"
is "<ptmod/ptmod.h> includes every other header" \
	"$(gcc -MM -x c -I. "$tmp/all.cc" | grep -o 'ptmod/[a-z_]*\.h' | sort -u | xargs)" "$(echo ptmod/*.h)"
gcc -E -P -x c -I. "$tmp/all.cc" | tr '\n;' ' \n' |
	sed -n 's/.*visibility("default")))[^(]*[ *]\(ptmod_[a-z0-9_]*\) *(.*/\1/p' | sort >"$tmp/declared"
nm -D --defined-only "$library" | awk '$2 != "A" { print $3 }' | sort >"$tmp/versioned"
sed 's/@.*//' "$tmp/versioned" | sort >"$tmp/exported"
same "the library exports just what the headers declare" "$tmp/exported" "$tmp/declared"
# A wildcard in the map would give a new function an old version, and so would not match here.
awk '/^[A-Z].* \{$/ { node = $1 } /^\t\t/ && $1 != "*;" { sub(/;/, ""); print $1 "@@" node }' \
	../libptmod.map | sort >"$tmp/mapped"
same "the map names every symbol, with its version" "$tmp/mapped" "$tmp/versioned"
sed -n "s/.*<elf-symbol name='\(ptmod_[a-z0-9_]*\)__LIBPTMOD_0_1'.*/\1/p" ../libptmod.abi |
	sort >"$tmp/released"
sed -n 's/@@LIBPTMOD_0\.1$//p' "$tmp/versioned" | sort >"$tmp/first"
same "the first release's version has its symbols and no others" "$tmp/first" "$tmp/released"
nm -g --defined-only "$build/libptmod.a" | awk 'NF == 3 && $3 !~ /^__gcov/ { print $3 }' |
	sort >"$tmp/static"
same "the static library has no other names" "$tmp/static" "$tmp/declared"

{
	echo 'void *all[] = {'
	sed 's/.*/(void *)&,/' "$tmp/declared"
	echo '}; int main() {}'
} >>"$tmp/all.cc"
check "C++ links with every function" g++ -I. -o "$tmp/all" "$tmp/all.cc" "$library"
done_testing
