#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# ptmod-cc as a build system meets it, and how little it adds.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/data/data.sh"
mkdir scratch
export TMPDIR="$tmp/scratch"

# added COMPILER CODE: the registers that it writes in the code's object.
added() {
	echo "$2" >code.c
	ptmod-cc --no-fallback "$1" -O2 -fno-tree-vectorize -c code.c &&
		objdump -d code.o | sed -n 's/.*ptwriteq\? *%//p' | sort | xargs
}

for cc in gcc clang; do
	is "$cc: a static address needs nothing, and the return its stack" \
		"$(added $cc 'int a, b; void f(void) { a = b; }')" rsp
	is "$cc: one value serves many addresses" \
		"$(added $cc 'void f(volatile long *p) { p[0] = p[9]; p[3] = p[5] + p[7]; }')" "rdi rsp"
	is "$cc: a pointer from memory is written" "$(added $cc 'int f(int **p) { return **p; }')" "rax rdi rsp"
	added $cc 'void f(volatile int *p, volatile int *end) { do *p = 1; while (++p != end); }' >/dev/null
	is "$cc: a loop that steps through memory holds none" "$(objdump -d code.o | awk '
		/ptwrite/ { n += inside; all++ } /movl +\$0x1/ { inside = 1 } /jne/ { inside = 0; print n + 0, (all > 0) }')" "0 1"
done

"$data/refs-plain" >wanted
for kind in gcc gcc-O0 clang c++ pic; do
	"$data/refs-$kind" >got
	same "refs-$kind runs on this CPU, with or without PTWRITE" got wanted
done

cat >library.c <<'END'
__thread int calls;
static __thread int own;
int count(int *step) { return (calls += *step) + ++own; }
END
echo 'int count(int *); int main(void) { int two = 2; count(&two); return count(&two) != 6; }' >main.c
check "a shared library with thread-local data" sh -c 'ptmod-cc gcc -O2 -fPIC -shared -o libcount.so library.c &&
	ptmod-cc clang -O2 -o shared main.c ./libcount.so && ./shared'
check "the same, relaxed by the linker, in Intel's syntax" sh -c \
	'ptmod-cc gcc -O2 -fPIC -masm=intel -static -o static main.c library.c && ./static'
printf '#!/bin/sh\nexec clang "$@"\n' >compiler
chmod +x compiler
check "a compiler under another name" sh -c \
	'ptmod-cc ./compiler -O2 -c library.c && objdump -d library.o | grep ptwrite'

ptmod-cc gcc -g -O2 -c -o first.o library.c
ptmod-cc gcc -g -O2 -c -o second.o library.c
check "builds are reproducible" cmp first.o second.o

# unchanged ARGUMENT...: it makes what the compiler alone makes.
unchanged() {
	gcc -o first "$@" && ptmod-cc gcc -o second "$@" && cmp first second
}

printf '.text\nf: mov (%%rdi), %%eax\nret\n' >written.s
check "assembly that a person wrote is left alone" unchanged -c written.s
check "and so is 32-bit code" unchanged -m32 -c main.c
check "and the preprocessor's output" unchanged -E main.c

echo 'void f(void) { oops; }' >wrong.c
fails "the compiler's errors come through" 1 'wrong.c:1.*oops' ptmod-cc gcc -c wrong.c
echo 'void f(void) { __asm__("nonsense"); }' >wrong.c
fails "and the assembler's" 1 'wrong.c:1.*nonsense' ptmod-cc gcc -c wrong.c
fails "a missing compiler is named" 127 'cannot run no-such-gcc' ptmod-cc no-such-gcc -c main.c
fails "the compiler comes first" 2 'name the compiler first' ptmod-cc -O2 main.c
fails "an unusable TMPDIR is named" 1 'set TMPDIR' env TMPDIR="$tmp/missing" ptmod-cc gcc -c main.c
is "no temporary file is left" "$(ls -A scratch)" ""

done_testing
