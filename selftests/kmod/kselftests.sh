# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# For tests that run the module's kselftests. Source it after tap.sh.

programs=$build/selftests/kmod
PTMOD_KO=${PTMOD_KO:-$top/ptmod.ko}
export programs PTMOD_KO

# count_cases TITLE: count each case of the program that was last run as a check.
count_cases() {
	grep -Ev '^(# +(RUN|OK) |# +SKIP|# Starting|# PASSED|# Totals|TAP version|1\.\.)' "$tmp/out" \
		>"$tmp/cases"
	while IFS= read -r line; do
		case $line in
		"ok "*) pass "$1: ${line#ok * }" ;;
		"not ok "*) fail "$1: ${line#not ok * }" ;;
		*) diag "$line" ;;
		esac
	done <"$tmp/cases"
	[ ! -s "$tmp/err" ] || diag_file "$tmp/err"
	[ "$status" = 0 ] || grep -q '^not ok' "$tmp/cases" || fail "$1: exit status $status"
}

# kselftests NAME: run one program.
kselftests() {
	run "$programs/${1}_kselftest"
	count_cases "$1"
}
