#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Names from a trace stay text in every output, whatever bytes they hold.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/samples.sh"

escaped='q"u'\''o;t,e</script><script>alert(1)</script>\x1b[31m\x0aend\xff%n'

# plain NAME TEXT ARGUMENT...: the output has the text, and is printable ASCII throughout.
plain() {
	name=$1 text=$2
	shift 2
	ptdump "$@" >"$tmp/out" 2>&1
	if grep -qF -- "$text" "$tmp/out"; then
		is "$name" "$(tr -d '\n -~' <"$tmp/out" | wc -c)" 0
	else
		fail "$name" "there is no $text" || diag_file "$tmp/out"
	fi
}

is "Rust and C++ names are demangled" \
	"$(ask 'select(.type == "call").function' calls -f 'shop::*' names.ptm)" "shop::cart::total
shop::Cart::add"
like "a symbol finds its function too" "$(ptdump calls -f _ZN4shop4Cart3addEi names.ptm)" 'shop::Cart::add'

is "a very long name is whole in calls" "$(ptdump calls names.ptm | grep -cF " $verbose(")" 1
is "and in insn" "$(ptdump insn names.ptm | grep -F " $verbose" | awk '{ print $3 }' | paste -s -d ' ')" \
	"mov mov ret"

end=$(ask 'select(.type == "return").time_ns' calls -f 'q"*' names.ptm)
plain calls "$escaped" calls --lines names.ptm
plain insn "$escaped" insn names.ptm
plain "a thread's name" '[a;"<b>\x1b[1m\x0a ' insn names.ptm
plain "a source file's name" '"<script>,\x1b[31m.c:3' insn --source names.ptm
plain top "$escaped  na\"m;e,s<b>" top names.ptm
plain "top by line" '"<script>,\x1b[31m.c:3  q"u' top --by line names.ptm
plain "top by ip" "$escaped" top --by ip -n 0 names.ptm
plain "CSV" "\"$(printf %s "$escaped" | sed 's/"/""/')\"," top --csv names.ptm
plain latency "$escaped" latency --list 'q"*' names.ptm
plain "latency's heading" "$escaped: 1 call" latency "$hostile" names.ptm
plain crash "$escaped" crash --time ",$((end + 1))ns" --calls 5000 --instructions 5000 names.ptm
plain lcov "FNDA:1,$(printf %s "$escaped" | sed 's/,/\\x2c/')" cover --all-sources --object 'na*' names.ptm
plain "folded stacks" ";main;$(printf %s "$escaped" | sed 's/;/\\x3b/') " export --format folded names.ptm
plain "an error" "no function called 'x$escaped'" calls -f "x$hostile" names.ptm
like "drcov" "$(ptdump cover --format drcov --object 'na*' names.ptm | sed -n 5p)" '/na"m;e\\x2cs<b>$'

# The byte that is not UTF-8 becomes U+FFFD.
printf '%s\n' "$hostile" | sed "s/$(printf '\377')/$(printf '\357\277\275')/" >"$tmp/wanted"
for command in calls top insn "latency --list q*" "cover --all-sources --object na*"; do
	set -f
	# shellcheck disable=SC2086
	ptdump $command --json names.ptm | grep -F alert >"$tmp/out"
	set +f
	jq -nr 'first(inputs | .. | strings | select(contains("alert")))' "$tmp/out" >"$tmp/got"
	same "JSON of ${command%% *} gives the name back" "$tmp/got" "$tmp/wanted"
	unlike "and could stand in a script" "$(cat "$tmp/out")" '<|[^ -~]'
done

slices -f 'q"*' names.ptm >"$tmp/slices"
is "Perfetto's format" "$(head -n 1 "$tmp/slices" | cut -d '|' -f 4 | sed 's/\\\(.\)/\1/g')" "$escaped"
ptdump export -o "$tmp/page.html" names.ptm
unlike "the page has no name in its markup" "$(cat "$tmp/page.html")" 'alert|shop::'
is "but has it in its data" "$(sed -n 's/.*<script id="data"[^>]*>\([^<]*\)<.*/\1/p' "$tmp/page.html" |
	base64 -d | grep -acF "$escaped")" 1
unlike "and refers to nothing outside" "$(cat "$tmp/page.html")" 'https?:|src=|href=|url\('
done_testing
