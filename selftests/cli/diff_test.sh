#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# diff, on runs of a program whose differences are known.
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/cli/perf.sh
. "$top/selftests/cli/perf.sh"

cd "$tmp" || exit
cat >runs.c <<'END'
static volatile int sink;
static void work(void) { sink++; }
static void decide(int extra)
{
	if (extra)
		work();
}
int main(int argc, char **argv)
{
	for (int i = 0; i < 100; i++)
		work();
	decide(argc > 1);
	for (int i = 0; i < 50; i++)
		sink += i;
	return 0;
}
END
{ gcc -O0 -g -o old runs.c && gcc -O0 -g -Wl,-z,now -Dsink=other -o new runs.c; } ||
	bail_out "gcc failed"
in_machine "cd '$tmp' && record() { name=\$1; shift; ptdump record -q --no-compress -o \$name -- \"\$@\"; }
	record a ./old && record again ./old && record b ./old x && record rebuilt ./new x
	export LD_BIND_NOW=1 && record bound '$workloads/covered' && unset LD_BIND_NOW
	record lazy '$workloads/covered'"

flow() {
	filter=$1
	shift
	ptdump diff --flow --json "$@" | jq -r "$filter"
}

is "functions are matched by name across builds" \
	"$(ptdump diff --json --by calls -n 0 a rebuilt | jq -c '.rows[] | select(.function == "work").calls')" \
	'{"a":100,"b":101}'
is "the totals are stat's" "$(ptdump diff --json a b | jq .total.instructions.b)" \
	"$(ptdump stat --json b | jq .instructions)"
check "a trace has not grown over itself" ptdump diff --threshold 0 a a
head -c 1 /dev/zero >nothing
fails "growth over the threshold" 4 'has grown' ptdump diff --by calls --threshold 0% a b
check "but not under it" ptdump diff --by calls --threshold 50 a b
fails "a file that is no trace" 1 'not a trace' ptdump diff a nothing

check "two runs lie at different addresses" \
	test "$(ptdump insn --ips a | tail -n 1)" != "$(ptdump insn --ips again | tail -n 1)"
like "and have no difference" "$(ptdump diff --flow a again; echo "status $?")" 'status 0'
check "nor does it matter who binds a PLT stub" ptdump diff --flow bound lazy
is "the first branch that differs, with its line and stack" \
	"$(flow '[.b.branch.function, .b.branch.line, .a.to.line, .b.to.line] + .b.stack[:2] | join(" ")' a b)" \
	"decide 5 7 6 decide main"
is "and where they join" "$(flow '[.a.join.function, .a.branches_apart, .b.branches_apart] | join(" ")' a b)" \
	"decide 1 3"
run ptdump diff --flow a b
is "which is status 4" "$status" 4
fails "a thread that is not there" 1 'no branch' ptdump diff --flow --thread 2 a b
head -c $(($(wc -c <again) / 8)) again >short
run ptdump diff --flow a short
like "a trace that is cut off is neither the same nor different" "$status" '^[13]$'
done_testing
