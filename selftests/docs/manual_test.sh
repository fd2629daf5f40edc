#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The manual is whole: a man page for each command with all its options, and no dead link.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/docs/commands.sh"

PATH=$PATH:$top/selftests/machine
cd "$top" || exit

render() {
	groff -man -t -Tascii -ww -rLL=2000n -rHY=0 -P-cbou "$@"
}

# An option that many commands share may be left to ptdump(1).
check_man_page() {
	case $* in
	'ptdump kvm'*) page=$(echo Documentation/man/ptdump-kvm*.1) ;;
	*) page=Documentation/man/$(echo "$*" | tr ' ' -).1 ;;
	esac
	like "$*: --help has an example" "$("$@" --help)" '^Examples?:'
	# shellcheck disable=SC2086
	check "$*: has a man page" ls $page || return
	# shellcheck disable=SC2086
	render $page Documentation/man/ptdump.1 2>&1 | grep -oE -- '--[a-z0-9]([-a-z0-9]|\.e|:[a-z])*' |
		sort -u >"$tmp/told"
	is "$*: it has every option" "$(long_options "$@" | comm -23 - "$tmp/told" | grep -vx -- --help)" ""
}

dead_links() {
	grep -oE '\]\([^)#:]+[)#]' "$1" | sed 's/^..//; s/.$//' | while read -r link; do
		[ -e "$(dirname "$1")/$link" ] || echo "$1: $link"
	done
}

all_commands >"$tmp/commands"
like "the commands are found" "$(cat "$tmp/commands")" '^ptdump record$'
while read -r command; do
	# shellcheck disable=SC2086
	check_man_page $command
done <"$tmp/commands"
is "groff has no complaint" "$(for page in Documentation/man/*; do render -z "$page" 2>&1; done)" ""

is "no link is dead" "$(for page in README.md Documentation/*.md; do dead_links "$page" 2>&1; done)" ""
is "the index has every page" "$(cd Documentation && for page in *.md; do
	[ "$page" = README.md ] || grep -qF "]($page)" README.md || echo "$page"
done)" ""
mkdir "$tmp/steps"
is "no page shows a command that is never run" "$(for page in README.md Documentation/*.md; do
	awk -v out="$tmp/steps" -f selftests/docs/blocks.awk "$page" | sed -n "/^[0-9]* wrong/s@^@$page:@p"
done)" ""
done_testing
