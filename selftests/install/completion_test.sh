#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Completion in a real bash and a real zsh, and that it knows every option of every command.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/docs/commands.sh"

PATH=$PATH:$top/selftests/machine
mkdir -p "$tmp/share/ptmod" "$tmp/desk/folder"
cp "$top/packaging/complete" "$tmp/share/ptmod"
sed "s|@PREFIX@|$tmp|" "$top/packaging/completion.bash" >"$tmp/completion.bash"
sed "s|@PREFIX@|$tmp|" "$top/packaging/completion.zsh" >"$tmp/_ptmod"
cd "$tmp/desk" || exit
touch first.ptm

all_commands >"$tmp/commands"
while read -r command; do
	# shellcheck disable=SC2086
	is "$command: every option is offered" \
		"$("$top/packaging/complete" $command -- | sed '1d; s/\t.*//' | sort -u)" \
		"$(long_options $command)"
done <"$tmp/commands"

# What is typed before the tab key, and what the line then is.
cat >"$tmp/cases" <<'END'
ptdump lat|ptdump latency
ptdump top --cs|ptdump top --csv
ptdump top --by l|ptdump top --by line
ptdump top --engine=l|ptdump top --engine=libipt
ptdump top fi|ptdump top first.ptm
ptdump top --sysroot f|ptdump top --sysroot folder
ptdump kvm stat li|ptdump kvm stat live
ptdump --no-pa|ptdump --no-pad
ptdump record -o x -- ptmod-c|ptdump record -o x -- ptmod-cc
ptmod-vm --cpus=1 ptdump record --lossl|ptmod-vm --cpus=1 ptdump record --lossless
END

# type_in SHELL SET-UP: types each case on a terminal, and writes the finished lines to "typed".
type_in() {
	zsh -f -s "$1" "$2" "$tmp" <<-'END'
		zmodload zsh/zpty
		zpty shell "TERM=vt100 HOME=$3 $1"
		zpty -w shell "$2; echo READ''Y"
		zpty -r shell seen '*READY*'
		while IFS='|' read -r typed _; do
			zpty -w shell "$typed"$'\t\x01'"echo "$'\x05'" >>$3/typed; echo READ''Y"
			zpty -r shell seen '*READY*'
		done <$3/cases
		zpty -d shell
	END
	sed 's@/$@@' "$tmp/typed" >"$tmp/got"
	rm "$tmp/typed"
	same "${1%% *} completes commands, options, values and files" "$tmp/got" "$tmp/wanted"
}

cut -d '|' -f 2 "$tmp/cases" >"$tmp/wanted"
type_in 'bash --norc' ". /usr/share/bash-completion/bash_completion; . $tmp/completion.bash"
type_in 'zsh -f' "bindkey -e; fpath=($tmp \$fpath); autoload compinit; compinit -u -D"
done_testing
