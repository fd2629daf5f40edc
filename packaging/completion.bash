# SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
# shellcheck shell=bash disable=SC2034
# bash's completion for ptdump, ptmod-vm, ptmod-cc and ptmod-afl.

_ptmod() {
	local cur prev words cword kind start word
	_init_completion -n =: || return
	{
		read -r kind start
		[[ $cur != --*=* ]] || cur=${cur#*=}
		case $kind in
		files) _filedir ;;
		folders) _filedir -d ;;
		pids) _pids ;;
		esac
		while read -r word _; do
			COMPREPLY+=("${word#*=}")
		done
	} < <("@PREFIX@/share/ptmod/complete" "${words[@]:0:cword+1}")
	[[ $kind == command ]] || return 0
	# COMP_WORDS is also split at = and :, so the command may lie further on there.
	for ((word = start; word < COMP_CWORD; word++)); do
		[[ ${COMP_WORDS[word]} != "${words[start]}" ]] || break
	done
	_command_offset "$word"
}

complete -F _ptmod ptdump ptmod-vm ptmod-cc ptmod-afl
