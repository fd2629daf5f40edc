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
		--window-size=1280,720 --virtual-time-budget=10000 "$@" 2>"$tmp/browser"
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
is "the page has them all" "$(noted .summary | tr -d ,)" \
	"$calls calls $(ask .instructions stat million.ptm) instructions"
is "and draws them with a few boxes for each pixel of its width" "$(noted '.boxes > 100 and .boxes < 20000')" true
like "the flame graph covers them" "$(noted .flame)" ', 100.00%$'
is "the wheel zooms, and a key moves" "$(noted '[.all, .zoomed, .moved] | unique | length')" 3
like "a search goes to the longest call, and the mouse shows its size" "$(noted .found | tr -d ,)" \
	" $(ask 'select(.type == "return").instructions' calls -f churn -d 1 million.ptm | sort -n | tail -n 1) instructions\$"
browse --screenshot="$build/page.png" "file://$tmp/million.html"
check "the screenshot is not blank" [ "$(wc -c <"$build/page.png")" -gt 20000 ]

use names 'q%22u'
is "a hostile name is shown as text" "$(noted .found | head -n 1)" \
	'q"u'\''o;t,e</script><script>alert(1)</script>\x1b[31m\x0aend\xff%n'
is "and adds no script" "$(noted .scripts)" 3
done_testing
