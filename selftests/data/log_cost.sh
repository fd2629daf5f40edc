# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# Counts in the machine what a message costs.

# user_instructions WAY N: all that the program runs, by the model's log.
user_instructions() {
	ptlog start --comm log_cost
	"$build/selftests/data/log_cost" "$1" "$2"
	ptlog threads --user | awk '{ print $3 }'
}

# for_each_message COUNTER WAY: what 1,000 more messages add, for each.
for_each_message() {
	echo $((($("$1" "$2" 3000) - $("$1" "$2" 2000) + 500) / 1000))
}

# cost_of WAY: user instructions, without the loop around it.
cost_of() {
	echo $(($(for_each_message user_instructions "$1") - $(for_each_message user_instructions nothing)))
}
