# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154,SC2034
# The fuzz targets, their seeds, and how they are run.

TARGETS='flow recording perf jitdump log guest'

# shellcheck source=selftests/cli/kvm.sh
. "$top/selftests/cli/kvm.sh"

seeds_tool() {
	"$build/selftests/fuzz/seeds_tool" "$@"
}

seed_perf() {
	seeds_tool recording "$(realpath "$workloads/fuzzed")" &&
		ptdump export --format perf -o pt sealed 2>/dev/null && rm -rf sealed unsealed pt.* || return
	random_exits 12 | "$build/selftests/cli/kvm_file_tool" vmx exits &&
		random_exits 12 | "$build/selftests/cli/kvm_file_tool" svm piped piped &&
		random_exits 12 | "$build/selftests/cli/kvm_file_tool" vmx compressed compressed
}

# write_seeds TARGET FOLDER
write_seeds() (
	mkdir -p "$2" && cd "$2" || exit
	case $1 in
	perf) seed_perf ;;
	*) seeds_tool "$1" "$workloads/fuzzed" ;;
	esac
)

# fuzz TARGET ARGUMENT...: an input may take 10 seconds and 1 GB.
fuzz() {
	fuzzer=$build/asan/selftests/fuzz/$1_fuzz
	case $1 in
	flow | guest | recording) set -- "$@" -dict="$top/selftests/fuzz/packets.dict" ;;
	esac
	shift
	env -u DEBUGINFOD_URLS HOME="$tmp" TMPDIR="$tmp" UBSAN_OPTIONS=print_stacktrace=1 \
		ASAN_OPTIONS=quarantine_size_mb=32:malloc_context_size=12:handle_abort=1 \
		"$fuzzer" -timeout=$((10 * ${PTMOD_TIME_FACTOR:-1})) -malloc_limit_mb=1024 \
		-rss_limit_mb=2048 -artifact_prefix="$tmp/" -print_funcs=0 "$@"
}

# What matters in a fuzzer's output when it has found something.
finding() {
	grep -a -m 1 -A 24 -E 'ERROR|runtime error' "$1" || tail "$1"
}
