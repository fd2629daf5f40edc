#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The runner must count every way in which a test can go wrong.
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"

suite=$tmp/suite/selftests/x
mkdir -p "$suite"

runner() {
	env -u PTMOD_ON_HOST -u PTMOD_TIME_FACTOR PTMOD_TOP="$tmp/suite" \
		PTMOD_BUILD="$tmp/suite/build" PTMOD_VM_PROGRAM="$tmp/vm" "$top/selftests/run" "$@"
}

verdict() {
	run runner "$@"
	echo "$status: $(tail -n 1 "$tmp/out")"
}

# judged NAME SCRIPT VERDICT
judged() {
	printf '%b\n' "$2" >"$suite/one_test.sh"
	is "$1" "$(verdict one_test)" "$3"
}

tap=". $top/selftests/tap.sh"
judged "a pass" "$tap; is a 1 1; skip b why; done_testing" "0: 1 passed, 0 failed, 1 skipped"
judged "a skipped test" "$tap; skip_all why" "0: 0 passed, 0 failed, 1 skipped"
judged "every kind of check can fail" "$tap; is a 1 2; like b x y; unlike c x x; check d false
	same e /dev/null /dev/null; fails f 1 x true; fails g 1 x false; done_testing" \
	"1: 0 passed, 7 failed, 0 skipped"
judged "no plan" "echo ok" "1: 1 passed, 1 failed, 0 skipped"
judged "no checks" "echo 1..0" "1: 0 passed, 1 failed, 0 skipped"
judged "too few checks" "echo 1..2; echo ok" "1: 1 passed, 1 failed, 0 skipped"
judged "a crash" 'echo 1..1; echo ok; kill -KILL $$' "1: 1 passed, 1 failed, 0 skipped"
judged "an exit status" "echo 1..1; echo ok; exit 3" "1: 1 passed, 1 failed, 0 skipped"
judged "a hang" "# timeout: 1\necho 1..1; echo ok; sleep 60" "1: 1 passed, 1 failed, 0 skipped"
fails "a word that matches nothing" 2 "no test matches" runner nothing

cat >"$tmp/vm" <<'END'
#!/bin/sh
echo "$3" >>"$tmp/boots"
while [ "$1" != -- ]; do shift; done
shift
"$@" && [ ! -e "$tmp/violation" ]
END
chmod +x "$tmp/vm"
echo "echo ok; echo 1..1" >"$suite/a_vm.sh"
printf '# vm:\n# vm: --other\n# vm-full: --slow\necho ok; echo 1..1\n' >"$suite/b_vm.sh"
is "a test runs once for each header" "$(verdict _vm)" "0: 3 passed, 0 failed, 0 skipped"
is "equal options share a boot" "$(sort "$tmp/boots" | xargs)" "-- --other"
is "the full suite adds boots" "$(verdict --full _vm)" "0: 4 passed, 0 failed, 0 skipped"
touch "$tmp/violation"
is "the machine's verdict counts" "$(verdict a_vm)" "1: 1 passed, 1 failed, 0 skipped"

done_testing
