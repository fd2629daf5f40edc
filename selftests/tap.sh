# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# TAP for shell tests: source this, make checks, end with done_testing.
#
#   $top        the checkout              $build   its build folder, which is on PATH
#   $workloads  the programs to trace     $tmp     scratch space, removed at exit

top=${PTMOD_TOP:-$(cd "$(dirname "$0")/../.." && pwd)}
build=${PTMOD_BUILD:-$top/build}
workloads=$build/selftests/workloads
PTMOD_CORPUS=${PTMOD_CORPUS:-$top/../shared/corpus}
PATH=$build:$PATH
LC_ALL=C
tmp=$(mktemp -d "${TMPDIR:-/tmp}/ptmod-test.XXXXXX") || exit 1
export top build workloads tmp PTMOD_CORPUS PATH LC_ALL

tap_count=0
tap_failed=0
tap_cleanup=:
trap 'eval "$tap_cleanup"; cd /; rm -rf "$tmp"' EXIT
trap 'exit 143' HUP INT TERM

# at_exit COMMAND: run it when the test ends, the latest first.
at_exit() {
	tap_cleanup="$1; $tap_cleanup"
}

# diag TEXT: a comment in the log.
diag() {
	printf '%s\n' "$*" | sed 's/^/# /'
}

diag_file() {
	head -n 40 "$1" | awk '{ print "#   " $0 }'
}

pass() {
	tap_count=$((tap_count + 1))
	printf 'ok %d - %s\n' "$tap_count" "$1"
}

# fail NAME [DETAIL]
fail() {
	tap_count=$((tap_count + 1))
	tap_failed=$((tap_failed + 1))
	printf 'not ok %d - %s\n' "$tap_count" "$1"
	[ $# -lt 2 ] || diag "$2"
	return 1
}

# skip NAME REASON
skip() {
	pass "$1 # SKIP $2"
}

# skip_all REASON: only before the first check.
skip_all() {
	echo "1..0 # SKIP $1"
	exit 0
}

# bail_out REASON: the test cannot go on.
bail_out() {
	echo "Bail out! $1"
	exit 1
}

# run COMMAND...: sets $status, and leaves the output in $tmp/out and $tmp/err.
run() {
	status=0
	"$@" >"$tmp/out" 2>"$tmp/err" || status=$?
}

# check NAME COMMAND...: passes if the command succeeds; if not, shows its output.
check() {
	tap_name=$1
	shift
	if ("$@") >"$tmp/.check" 2>&1; then
		pass "$tap_name"
	else
		fail "$tap_name" "status $?: $*" || diag_file "$tmp/.check"
		return 1
	fi
}

# is NAME GOT WANTED
is() {
	if [ "$2" = "$3" ]; then
		pass "$1"
	else
		fail "$1" "$(printf '   got: %s\nwanted: %s' "$2" "$3")"
	fi
}

# like NAME TEXT REGEX: some line of the text matches the extended expression.
like() {
	if printf '%s\n' "$2" | grep -Eq -- "$3"; then
		pass "$1"
	else
		fail "$1" "$(printf 'no match for: %s\nin: %s' "$3" "$2" | head -n 40)"
	fi
}

# unlike NAME TEXT REGEX: no line does.
unlike() {
	if printf '%s\n' "$2" | grep -E -- "$3" >"$tmp/.check"; then
		fail "$1" "unwanted match for: $3" || diag_file "$tmp/.check"
		return 1
	fi
	pass "$1"
}

# same NAME GOT WANTED: two files are equal, and not empty.
same() {
	if [ ! -s "$3" ]; then
		fail "$1" "$3 is empty or missing"
	else
		check "$1" diff -u "$3" "$2"
	fi
}

# fails NAME STATUS REGEX COMMAND...: it exits with that status and says so on stderr.
fails() {
	tap_name=$1 tap_status=$2 tap_regex=$3
	shift 3
	run "$@"
	if [ "$status" = "$tap_status" ]; then
		like "$tap_name" "$(cat "$tmp/err")" "$tap_regex"
	else
		fail "$tap_name" "status $status, not $tap_status: $*" || diag_file "$tmp/err"
		return 1
	fi
}

# ptdump_stats COMMAND ARG...: ptdump with --stats, whose lines go to $tmp/stats.
ptdump_stats() (
	result=0
	ptdump "$@" --stats 2>"$tmp/stats" || result=$?
	grep -Ev '^(decoded|time|libipt|cache|workers): ' "$tmp/stats" >&2
	exit "$result"
)

# ptdump_libipt COMMAND ARG...: the same with --engine libipt. What libipt cannot follow goes to the
# fast engine, so equal output alone proves nothing. Unless libipt itself decoded most of the
# trace, this spoils the output and fails.
ptdump_libipt() {
	ptdump_stats "$@" --engine libipt || return
	grep -Eq '^libipt: +([5-9][0-9]|100)\.' "$tmp/stats" && return
	echo "libipt did not do the work: $(grep '^libipt:' "$tmp/stats")"
	return 1
}

ptdump_fast() {
	ptdump "$@" --engine fast
}

need_corpus() {
	[ -d "$PTMOD_CORPUS" ] || skip_all "no corpus: set PTMOD_CORPUS"
}

# on_model: true in the virtual PT machine, false on real hardware (HOST=1).
on_model() {
	[ -z "${PTMOD_ON_HOST-}" ]
}

need_model() {
	on_model || skip_all "needs the virtual PT machine"
}

# need_program NAME...
need_program() {
	for tap_name; do
		command -v "$tap_name" >/dev/null || skip_all "$tap_name is not installed"
	done
}

done_testing() {
	echo "1..$tap_count"
	exit $((tap_failed > 0))
}
