# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# Runs one job: a test on the host, or all the tests of one boot.

BOOT_SECONDS=900
KERNEL_TROUBLE='WARNING:|BUG:|Oops|general protection fault|Kernel panic|unchecked MSR access'
KERNEL_TROUBLE="$KERNEL_TROUBLE|NMI received for unknown|cut here"

time_limit() {
	limit=$(header "$1" timeout)
	case $1 in
	*.md) limit=900 ;;
	*_full.sh | *_bench.sh) limit=${limit:-1200} ;;
	*) limit=${limit:-300} ;;
	esac
	echo $((limit * ${PTMOD_TIME_FACTOR:-1}))
}

# run_test NAME FILE: leaves NAME.log, and "STATUS SECONDS" in NAME.end.
run_test() {
	case $2 in
	*.c) program=$PTMOD_BUILD/${2%.c} shell= ;;
	*.md) program=$2 shell=selftests/docs/run-page ;;
	*) program=$2 shell=sh ;;
	esac
	mkdir -p "$logs/${1%/*}"
	[ -z "${PTMOD_PROFILES-}" ] || export LLVM_PROFILE_FILE="$PTMOD_PROFILES/${1##*/}-%h-%m.profraw"
	start=$(date +%s) status=0
	timeout -k 10 "$(time_limit "$2")" $shell "$program" >"$logs/$1.log" 2>&1 </dev/null &
	# timeout has a process group of its own, which a ^C does not reach.
	trap 'kill $!; exit 130' INT TERM
	wait $! || status=$?
	echo "$status $(($(date +%s) - start))" >"$logs/$1.end"
}

kernel_trouble() {
	dmesg 2>/dev/null | grep -E "$KERNEL_TROUBLE" | grep -Ev "RETBleed: |Return Stack Overflow: |] traps: " || :
}

# run_inside JOB: runs as root where the module is loaded. A kernel warning fails its test.
run_inside() {
	logs=${1%/jobs/*}
	seen=$(kernel_trouble | tail -n 1)
	while read -r name file _; do
		run_test "$name" "$file"
		latest=$(kernel_trouble | tail -n 1)
		if [ -n "$latest" ] && [ "$latest" != "$seen" ]; then
			{
				dmesg | tail -n 60 | sed 's/^/# /'
				echo "Bail out! the kernel complained: $latest"
			} >>"$logs/$name.log"
			seen=$latest
		fi
	done <"$1"
}

# report NAME [OPTIONS]: judges a test's log, and prints the verdict in one piece.
report() {
	status='' seconds=0
	mkdir -p "$logs/${1%/*}"
	[ -e "$logs/$1.log" ] || : >"$logs/$1.log"
	[ ! -e "$logs/$1.end" ] || read -r status seconds <"$logs/$1.end"
	read -r passed failed skipped note <<-EOF
		$(awk -v status="$status" -f "${self%/*}/runner/judge.awk" "$logs/$1.log")
	EOF
	echo "$passed $failed $skipped $1" >>"$logs/results"
	title="$1${2:+ [$2]}"
	printf '%s\n' "$(
		if [ -n "${PTMOD_VERBOSE-}" ]; then
			sed 's/^/    /' "$logs/$1.log"
		elif [ "$failed" != 0 ]; then
			grep -av '^ok ' "$logs/$1.log" | tail -n 60 | sed 's/^/    /'
		else
			grep -a '^.*ok .*# SKIP' "$logs/$1.log" | sed 's/^/    /'
		fi
		if [ "$failed" != 0 ]; then
			echo "not ok - $title: $failed failed, $passed passed ($seconds s)${note:+: $note}"
		elif [ "$passed" = 0 ]; then
			echo "ok - $title # SKIP $note"
		else
			echo "ok - $title: $passed passed ($seconds s)"
		fi
	)"
}

# boot JOB OPTIONS: the machine's own verdict (a violation, a panic) counts as a test.
boot() {
	total=$BOOT_SECONDS
	while read -r _ file _; do
		total=$((total + $(time_limit "$file")))
	done <"$1"
	name=machine-boot/${1##*-}
	mkdir -p "$logs/machine-boot"
	start=$(date +%s) status=0
	# shellcheck disable=SC2086
	timeout --foreground -k 10 $((total + BOOT_SECONDS)) \
		"${PTMOD_VM_PROGRAM:-selftests/machine/ptmod-vm}" --timeout "$total" \
		$2 ${PTMOD_VM_OPTIONS-} -- \
		env PTMOD_CORPUS="${PTMOD_CORPUS-}" PTMOD_TIME_FACTOR="${PTMOD_TIME_FACTOR-}" \
		PTMOD_BUILD="$PTMOD_BUILD" PTMOD_SUITE="${PTMOD_SUITE-}" \
		PTMOD_PROFILES="${PTMOD_PROFILES-}" "$self" --inside "$1" \
		>"$logs/$name.console" 2>&1 </dev/null || status=$?
	[ "$status" != 0 ] || return 0
	{
		sed 's/^/# /' "$logs/$name.console"
		echo "Bail out! ptmod-vm ended with status $status"
	} >"$logs/$name.log"
	echo "$status $(($(date +%s) - start))" >"$logs/$name.end"
	report "$name" "$2"
}

run_job() {
	logs=${1%/jobs/*}
	read -r name file place options <"$1"
	if [ "$place" = host ]; then
		run_test "$name" "$file"
	elif [ -n "${PTMOD_ON_HOST-}" ]; then
		as_root "$self" --inside "$1" || :
		as_root chown -R "$(id -u)" "$logs"
	else
		echo "# booting the machine${options:+ with $options} for $(wc -l <"$1") tests"
		boot "$1" "$options"
	fi
	while read -r name _; do
		report "$name" "$options"
	done <"$1"
}
