#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# crash blames the fault that Go, Java, Rust and AddressSanitizer caught, as their own reports do.
# timeout: 2400
. "$(dirname "$0")/../tap.sh"

cd "$tmp" || exit
export GOCACHE="$build/go-cache"
cat >nil.go <<'END'
package main

type user struct{ id, visits int }

//go:noinline
func visit(u *user) { u.visits = 1 }

//go:noinline
func survive(u *user) {
	defer func() { _ = recover() }()
	visit(u)
}

func main() {
	survive(nil)
	go func() { visit(nil) }()
	select {}
}
END
cat >Poke.java <<'END'
public class Poke {
	public static void main(String[] arguments) throws Exception {
		var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");

		field.setAccessible(true);
		((sun.misc.Unsafe)field.get(null)).putLong(24, 1);
	}
}
END
cat >wild.rs <<'END'
#[inline(never)]
fn poke(to: *mut u64) {
    unsafe { to.write_volatile(1) }
}

#[inline(never)]
fn descend(depth: u64) -> u64 {
    let pad = [depth; 512];
    let below = if depth < u64::MAX { descend(depth + 1) } else { 0 };
    below + unsafe { std::ptr::read_volatile(&pad)[7] }
}

fn main() {
    if std::env::args().count() > 1 {
        std::thread::spawn(|| descend(0)).join().unwrap();
    }
    poke(32 as *mut u64);
}
END
echo 'void poke(int *to) { *to = 1; } int main(void) { poke((int *)40); }' >asan.c
{ go build -o nil nil.go && javac Poke.java && rustc -g -O wild.rs && gcc -g -fsanitize=address -o asan asan.c; } \
	>log 2>&1 || { diag_file log; bail_out "the programs do not build"; }

cat >record <<'END'
sample() {
	name=$1
	shift
	ptdump record -q --no-compress -o /tmp/$name.ptm "$@" >$name.out 2>&1 || :
	cp /tmp/$name.ptm .
}
ulimit -c 0
sample go -- ./nil
sample go-abort -- env GOTRACEBACK=crash ./nil
sample rust -- ./wild
sample rust-stack -- ./wild deep
sample asan -- sh -c './asan; true'
sample asan-kernel --kernel -- env ASAN_OPTIONS=abort_on_error=1:symbolize=0 ./asan
sample java -- /usr/bin/java -XX:TieredStopAtLevel=1 -cp . Poke
END
"$top/selftests/machine/ptmod-vm" --timeout 2000 -c 'sh -e record' >log 2>&1 ||
	{ diag_file log; bail_out "no recordings"; }

# blames NAME FUNCTION ADDRESS SIGNAL [SED]: SED finds the program's own word for the instruction.
blames() {
	ptdump crash --json "$1.ptm" >verdict 2>/dev/null
	like "$1: the function, the address and the end" \
		"$(jq -r '"\(.function) \(.fault_address) \(.signal)"' verdict)" "^$2 $3 $4\$"
	[ -z "${5-}" ] || is "$1: the instruction is that of its own report" "$(jq -r .ip verdict)" \
		"0x$(sed -n "$5" "$1.out" | head -n 1)"
}

pc='s/.*pc[ =]0x0*\([0-9a-f]*\).*/\1/p'
blames go main.visit 0x8 0 "$pc"
is "go: not the fault that it recovered from" \
	"$(jq '[.stack[].function] | index("main.survive")' verdict)" null
blames go-abort main.visit 0x8 6 "$pc"
blames rust 'wild::poke.*' 0x20 11
blames rust-stack '.*(descend|probestack).*' '0x7[0-9a-f]+' 6
blames asan poke 0x28 0 "$pc"
blames asan-kernel poke 0x28 6 "$pc"
blames java '.*' 0x18 6 "$pc"
done_testing
