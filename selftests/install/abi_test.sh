#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Programs built against the stored baseline still run with this library.
. "$(dirname "$0")/../tap.sh"

abi=$top/scripts/abi
baseline=$top/lib/libptmod.abi

"$abi" dump "$build/libptmod.so" >"$tmp/now" || bail_out "abidw failed"
if [ -e "$baseline" ]; then
	check "the ABI keeps all that the baseline has" "$abi" compare "$baseline" "$tmp/now"
else
	skip "the ABI keeps all that the baseline has" "there is none: run make abi-baseline"
fi

# against NAME STATUS EDIT: the verdict on the present library, had the baseline been so.
against() {
	sed -E "$3" "$tmp/now" >"$tmp/edited"
	cmp -s "$tmp/now" "$tmp/edited" && bail_out "'$1' changes nothing"
	run "$abi" compare "$tmp/edited" "$tmp/now"
	is "$1" "$status" "$2" || diag_file "$tmp/out"
}

type_of() {
	grep "var-decl name='one_past_$1'" "$tmp/now" | grep -o "type-id='[^']*'"
}

against "a lost function is noticed" 1 's/ptmod_trace_close/ptmod_trace_shut/g'
against "a renumbered constant is noticed" 1 \
	"/var-decl name='one_past_PTMOD_ENGINE_FAST'/s/type-id='[^']*'/$(type_of PTMOD_ENGINE_LIBIPT)/"
against "a field moved in a sized struct is noticed" 1 \
	"/class-decl name='ptmod_trace_opts'/,/<.class-decl/s/offset-in-bits='64'/offset-in-bits='96'/"
against "growth of a struct that is kept in arrays is noticed" 1 \
	"/class-decl name='ptmod_count'/s/size-in-bits='256'/size-in-bits='224'/"
against "a changed flag is noticed" 1 \
	"/var-decl name='one_past_PTMOD_BLOCK_TAKEN'/s/type-id='[^']*'/$(type_of PTMOD_BLOCK_INDIRECT)/"
against "a new constant is allowed" 0 "/name='one_past_PTMOD_ENGINE_LIBIPT'/d"
against "a new function is allowed" 0 "/name='ptmod_trace_close__/d"
done_testing
