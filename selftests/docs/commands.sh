# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# What the programs say of themselves.

# all_commands: each that has a --help of its own.
all_commands() {
	ptdump --help | sed -n '/^Example/q; s/^  \([a-z]\+\) .*/ptdump \1/p' |
		sed 's/.* kvm$/& stat\n& stat record\n& stat live/'
	printf '%s\n' ptmod-vm ptmod-cc ptmod-afl
}

# long_options COMMAND...
long_options() {
	"$@" --help | grep -E '^ {2,6}-' | sed -E 's/^ +//; s/  .*//' |
		grep -oE '(^|, )--[a-z0-9][-a-z0-9.:]*' | sed 's/^, //' | sort -u
}
