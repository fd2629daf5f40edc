#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What <ptmod/log.h> refuses at build time, and that it needs nothing at run time.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/data/data.sh"

# build STATEMENT COMPILER...
build() {
	printf '#include <ptmod/log.h>\nint main(void)\n{\n\t%s;\n\treturn 0;\n}\n' "$1" >program.c
	shift
	"$@" -Wall -Wextra -Werror -I"$top/lib/include" -o program program.c
}

for compiler in gcc clang "g++ -x c++"; do
	# shellcheck disable=SC2086
	fails "$compiler checks the format" 1 'format' build 'PTLOG("%s", 1)' $compiler -c
done
fails "13 arguments are too many" 1 'at_most_12_arguments' \
	build "PTLOG(\"$(printf '%%d%.0s' $(seq 13))\", $(seq -s, 13))" gcc -c
fails "a format must be a literal" 1 'error' build 'const char *f = "x"; PTLOG(f)' gcc -c
fails "and so must PTLOG_STR's argument" 1 'error' build 'char s[] = "x"; PTLOG("%s", PTLOG_STR(s))' gcc -c
check "a format can have 65,535 bytes" build "PTLOG(\"$(printf '%065535d' 0)\")" gcc -c
fails "and no more" 1 'AT_MOST_65535_BYTES' build "PTLOG(\"$(printf '%065536d' 0)\")" gcc -c

# A string's index is its address, so the table is full where the code can no longer reach it.
fails "a string beyond the reach of its index fails the link" 1 'relocation truncated|out of range' \
	build 'PTLOG("far")' gcc -Wl,--section-start=.rodata=0x100000000

all='PTLOG_SCOPE("a %d", 1); PTLOG("%f %s", 1.0, PTLOG_STR("b")); PTLOG_COUNTER("c", 2)'
check "it is strict C99" build "$all" gcc -c -std=c99 -pedantic -Wconversion -Wshadow
check "and strict C++11" build "$all" clang++ -c -x c++ -std=c++11 -pedantic -Wconversion -Wshadow
build "$all" gcc -O2 -c -fno-pie || bail_out "it does not build"
is "there is nothing to link" "$(nm -u program)" ""
build "$all" gcc -O2 -c -DPTLOG_DISABLE || bail_out "it does not build with PTLOG_DISABLE"
is "PTLOG_DISABLE leaves no string behind" "$(grep -c ptlog1 program)" 0

for kind in gcc stripped clang c++ fixed; do
	check "logger-$kind runs untraced on this CPU" "$data/logger-$kind" kinds 1
done

done_testing
