# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# For tests that run the module's kselftests. Source it after tap.sh.

programs=$build/selftests/kmod
PTMOD_KO=${PTMOD_KO:-$top/ptmod.ko}
export programs PTMOD_KO

# kselftests NAME: run one program, and count each of its cases as a check.
kselftests() {
	run "$programs/${1}_kselftest"
	grep -Ev '^(# +(RUN|OK|SKIP) |# Starting|# PASSED|# Totals|TAP version|1\.\.)' "$tmp/out" \
		>"$tmp/cases"
	while IFS= read -r line; do
		case $line in
		"ok "*) pass "$1: ${line#ok * }" ;;
		"not ok "*) fail "$1: ${line#not ok * }" ;;
		*) diag "$line" ;;
		esac
	done <"$tmp/cases"
	[ ! -s "$tmp/err" ] || diag_file "$tmp/err"
	grep -Eq '^(not )?ok ' "$tmp/cases" || fail "$1: it ran no case"
	[ "$status" = 0 ] || grep -q '^not ok' "$tmp/cases" || fail "$1: exit status $status"
}
