# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# For tests that run the module's kselftests. Source it after tap.sh.

programs=$build/selftests/kmod
module=${PTMOD_KO:-$top/ptmod.ko}
export programs module

# kselftests NAME [ARGUMENT...]: run one program, and count each of its cases as a check.
kselftests() {
	suite=$1
	shift
	run "$programs/${suite}_kselftest" "$@"
	grep -Ev '^(# +(RUN|OK) |# Starting|# PASSED|# Totals|TAP version|1\.\.)' "$tmp/out" >"$tmp/cases"
	while IFS= read -r line; do
		case $line in
		"ok "*) pass "$suite: ${line#ok * }" ;;
		"not ok "*) fail "$suite: ${line#not ok * }" ;;
		*) diag "$line" ;;
		esac
	done <"$tmp/cases"
	diag_file "$tmp/err"
	[ "$status" = 0 ] || grep -q '^not ok' "$tmp/cases" || fail "$suite: exit status $status"
}

# Some cases read the MSRs, and skip without this.
modprobe -q msr
