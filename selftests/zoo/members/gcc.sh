# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# A parallel build: short processes that come and go on both CPUs, and then the program they made.
for unit in $(seq $((scale / 5 + 2))); do
	printf 'int f%s(int n) { return n < 2 ? n : f%s(n - 1) + %s; }\n' "$unit" "$unit" "$unit" \
		>"f$unit.c"
done
cat >main.c <<'END'
int f1(int), printf(const char *, ...);
int main(void) { printf("%d\n", f1(42)); }
END
# shellcheck disable=SC2016
printf 'run: main\n\t./main\nmain: $(patsubst %%.c,%%.o,$(wildcard *.c))\n' >Makefile
comm=cc1
command='make -s -j3 CC=/usr/bin/gcc CFLAGS=-O1'
prints='^42$'
