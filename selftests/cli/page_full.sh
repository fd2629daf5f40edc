#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The exported page in Chromium, with a million calls. A screenshot stays in the build folder.
. "$(dirname "$0")/../tap.sh"
need_program chromium
. "$top/selftests/cli/samples.sh"

# It resolves no name, so the page has no network.
browse() {
	HOME=$tmp chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
		--no-first-run --user-data-dir="$tmp/profile" --host-resolver-rules='MAP * ~NOTFOUND' \
		--window-size=1280,720 --virtual-time-budget=60000 "$@" 2>"$tmp/browser"
}

# use NAME FUNCTION: lets page_user.js use the page, and search it for the function.
use() {
	ptdump export -o "$tmp/$1.html" "$1.ptm"
	{ cat "$tmp/$1.html" && echo '<script>' && cat "$top/selftests/cli/page_user.js" &&
		echo '</script>'; } >"$tmp/used.html"
	browse --dump-dom "file://$tmp/used.html?$2" | sed -n 's/.*>NOTES \([^<]*\)<.*/\1/p' |
		base64 -d >"$tmp/notes"
	diag "$(cat "$tmp/notes")"
	is "$1: the page works without an error" "$(noted '.errors | tojson')" '[]'
}

noted() {
	jq -r "$1" "$tmp/notes"
}

use million churn
calls=$(ptdump calls million.ptm | grep -c '()')
check "the trace has a million calls" [ "$calls" -gt 1000000 ]
is "the page counts as stat does" "$(noted .summary | tr -d ,)" \
	"$(ask .calls stat million.ptm) calls $(ask .instructions stat million.ptm) instructions"
is "and draws them with a few boxes for each pixel of its width" "$(noted '.boxes > 100 and .boxes < 20000')" true
like "the flame graph covers them" "$(noted .flame)" ', 100.00%$'
is "the wheel zooms, and a key moves" "$(noted '[.all, .zoomed, .moved] | unique | length')" 3
like "a search goes to the longest call, and the mouse shows its size" "$(noted .found | tr -d ,)" \
	" $(ask 'select(.type == "return").instructions' calls -f churn -d 1 million.ptm | sort -n | tail -n 1) instructions\$"
named=$(ptdump calls million.ptm | grep -c ' churn()')
is "it counts the matches" "$(noted .matches | tr -dc 0-9)" "$named"
is "or says that there are none" "$(noted .none)" "nothing matches"
is "it marks them, however narrow" "$(noted '.marks > 0')" true
is "Enter steps on, and with Shift back" "$(noted '.steps | .[0] == .[2] and .[0] != .[1]')" true
is "then each key zooms or moves" "$(noted '.keys | [.[1:], .[:-1]] | transpose | all(.[0] != .[1])')" true
is "the tooltip follows the view" "$(noted '.tips | .[0] != .[1]')" true
is "a drag does not fold" "$(noted .foldedByDrag)" false
like "the flame graph shows its focus" "$(noted .focus)" '^focused on '
like "and self time" "$(noted .self)" '^self [0-9]'
is "Show all resets everything" "$(noted '.reset == [.all, "", "", "", false]')" true
is "a link may hold a lone percent sign" "$(noted .link)" '100%'
is "the bars wrap" "$(noted .overflows)" false
browse --screenshot="$build/page.png" "file://$tmp/million.html"
check "the screenshot is not blank" [ "$(wc -c <"$build/page.png")" -gt 20000 ]

use stacks t_tail
is "a search prefers the exact name to those that contain it" "$(noted .matches | tr -dc 0-9)" \
	"$(ptdump calls stacks.ptm | grep -c ' t_tail()')"

use requests read_from_disk
is "a wake-up is drawn as an arrow" "$(noted .arrows)" true

use names 'q%22u'
is "a hostile name is shown as text" "$(noted .found | head -n 1)" \
	'q"u'\''o;t,e</script><script>alert(1)</script>\x1b[31m\x0aend\xff%n'
is "and adds no script" "$(noted .scripts)" 3
done_testing
