# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# Counts in the machine what a run of <ptmod/fuzz.h> costs.

loop=$build/selftests/lib/run_loop_tool

# loop_instructions RUNS: all that the program runs in user mode, by the model's log.
loop_instructions() {
	ptlog start --comm run_loop_tool
	"$loop" repeat "$1"
	ptlog threads --user | awk '{ print $3 }'
}

# instructions_of_a_run: start, three traced instructions, stop and collect, with the decoding.
instructions_of_a_run() {
	echo $((($(loop_instructions 300) - $(loop_instructions 100)) / 200))
}
