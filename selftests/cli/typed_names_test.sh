#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Functions are found by the names that people type, the same in commands, filters and triggers.
. "$(dirname "$0")/../tap.sh"

need_model
need_program jq
cd "$tmp" || exit
set -f
g++ -std=c++17 -g -O2 -static -o program "$top/selftests/cli/typed_names.cc" || bail_out "g++ failed"

# found ELF: the addresses of what each line of standard input fits.
found() {
	"$build/selftests/lib/symbols_tool" find "$1"
}

nm -C --no-recurse-limit program | sed -n 's/^0*\([0-9a-f]*\) [TtW] \(.*shop::\)/\1 \2/p' >listed
is "each name of nm -C finds its own function alone" "$(cut -d ' ' -f 2- listed | found program)" \
	"$(cut -d ' ' -f 1 listed)"

# Each line: a symbol, and a name that fits it alone.
cat >others <<'END'
_RINvCs1234_7mycrate4sortmEB2_ mycrate::sort
_ZN4core3fmt5write17h0123456789abcdefE core::fmt::write::h0123456789abcdef
_ZN4core3fmt5write17hfedcba9876543210E core::fmt::write::hfedcba9876543210
_ZN12_GLOBAL__N_14workEv work
_ZNSt6vectorIiSaIiEE9push_backERKi std::vector::push_back
_ZNSt6vectorIiSaIiEE2atEm std::vector<int,std::allocator<int>>::at(unsigned long)
main.(*Cart).Add main.(*Cart).Add
main.(*BigCart).Add main.(*BigCart).Add
main.Map[go.shape.int] main.Map
main.Keep[go.shape.[]int] main.Keep[...]
sum.isra.0 sum
sum.part.0 sum.part.0
END
awk '{ printf ".type \"%s\", @function\n\"%s\": ret\n", $1, $1 }' others >others.s
cc -nostdlib -static -Wl,-e,0,-Ttext=0x1000,-z,noexecstack -o others.elf others.s
is "Rust, Go, C and short C++ names" "$(cut -d ' ' -f 2- others | found others.elf)" \
	"$(awk '{ printf "%x\n", 4095 + NR }' others)"

# Symbols that nest deeply, or that would have the demangler copy each template many times.
awk 'function times(text, count,  all) { while (count--) all = all text; return all }
BEGIN {
	print "_Z1fI" times("P", 16000) "iEvv"
	print "_Z1f" times("1aI", 4000) "i" times("E", 4000)
	print "_Z1f" times("F", 5000) "v" times("vE", 5000)
	print "_Z1fIiEv" times("1aI" times("RT_1bIiE", 40) "E", 48)
	print "_Z4lastv"
}' | sed 's/.*/.type &, @function\n&: ret/' >deep.s
cc -nostdlib -static -Wl,-e,0,-Ttext=0x1000,-z,noexecstack -o deep.elf deep.s
is "huge symbols do not overflow the stack" "$(echo 'last()' | found deep.elf)" 1004

cat >record <<'END'
ptdump record -q -o all.ptm -- ./program
ptdump record -q -o filter.ptm --filter 'shop::Price::operator/' --filter 'shop::add(double)' -- ./program
ptdump record -q -o pattern.ptm --filter 'shop::l?bel*' --filter shop::scale -- ./program
ptdump record -o trigger.ptm --trigger 'enter:shop::Price::operator[](long) const' -- ./program 2>trigger.err
ptdump record -q -o none.ptm --filter 'shop::add(long)' -- ./program 2>none.err
ptdump record -q -o none.ptm --trigger 'enter:shop::Price::*' -- ./program 2>many.err
ptdump record -q -o none.ptm --stack-switch shop::Walk -- ./program 2>switch.err || true
END
"$top/selftests/machine/ptmod-vm" -c 'sh record' >log 2>&1 || { diag_file log; bail_out "no recordings"; }

# calls NAME [OPTION]: the number of calls in each report of latency.
calls() {
	ptdump latency --json "$@" all.ptm 2>err | jq .calls | paste -s -d ' '
}

# rows FILE [OPTION]: the functions of the program that top has.
rows() {
	ptdump top --json -n 0 "$@" | jq -r '.. | strings | select(startswith("shop::"))' | LC_ALL=C sort
}

for name in 'shop::add(int)' shop::label 'shop::label[abi:v2]' 'shop::twice<int>' shop::wide \
	'int shop::twice<int>(int)' shop::scale 'shop::scale(long,long)' 'shop::pay(char const*)' \
	'shop::scale(long, long) [clone .constprop.0]' 'shop::Price::operator*' '*::operator*' \
	'shop::Price::operator<' 'shop::Price::operator[]' 'shop::Price::operator/(long)' \
	'shop::Price::get()' 'shop::Price::get() const' shop::check; do
	is "$name" "$(calls "$name")" 3
done
is "overloads are timed apart" "$(calls shop::add)" "3 5"
like "and listed" "$(cat err)" "'shop::add\(int\)', 'shop::add\(double\)'"
is "so are template instances" "$(calls shop::twice)" "3 5"
is "a pattern times them together" "$(calls 'shop::a?d')" 8
is "only overloads show their parameters" "$(rows all.ptm | grep -E 'add|pay|get' | paste -s -d '|')" \
	'shop::Price::get()|shop::Price::get() const|shop::add(double)|shop::add(int)|shop::pay'
like "a very long name is demangled" "$(rows all.ptm)" '^shop::wide<0, 1, .*, 249>$'
is "inlined functions keep their namespaces" "$(rows --inline all.ptm | grep step | paste -s -d ' ')" \
	'shop::in::step shop::out::step'
is "and are found by them" "$(calls --inline shop::in::step)" 3
is "calls -f" "$(ptdump calls -f 'shop::add(double)' all.ptm | grep -c 'shop::add')" 5
like "top --callers" "$(ptdump top --callers shop::label all.ptm)" ' main'
fails "a cold part points to its function" 1 "is a part of 'shop::check'" \
	ptdump latency 'shop::check(long) [clone .cold]' all.ptm
fails "a name that fits none lists candidates" 1 "similar names are 'shop::add\(" \
	ptdump latency add all.ptm

is "--filter" "$(rows filter.ptm | paste -s -d ' ')" 'shop::Price::operator/ shop::add(double)'
is "--filter with a pattern and a clone" "$(rows pattern.ptm | paste -s -d ' ')" \
	'shop::label[abi:v2] shop::scale.constprop.0'
like "--trigger" "$(cat trigger.err)" 'operator\[\]'
unlike "which is found" "$(cat trigger.err)" 'found no'
like "a filter that fits none" "$(cat none.err)" "Similar names are 'shop::add\("
like "a trigger that fits too many" "$(cat many.err)" "fits 8 functions.*'shop::Price::operator\*'"
like "--stack-switch" "$(cat switch.err)" "Similar names are 'shop::walk'"
done_testing
