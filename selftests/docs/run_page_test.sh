#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The runner of the manual's commands notices each way in which a page can be wrong.
# shellcheck disable=SC2016
. "$(dirname "$0")/../tap.sh"

# verdict NAME STATUS LINE...
verdict() {
	name=$1 wanted=$2
	shift 2
	printf '%s\n' '<!-- test: on host -->' '```sh' 'word=kept' '```' "$@" >"$tmp/page.md"
	run "$top/selftests/docs/run-page" "$tmp/page.md"
	is "$name" "$status" "$wanted" || diag_file "$tmp/out"
}

verdict "a sound page" 0 '<!-- test: save a.txt -->' '```text' 'saved $x' '```' \
	'```console' '$ yes $word | head -n 1; cat a.txt' 'false' '```' \
	'<!-- test: expect ^kept$ -->' '<!-- test: expect ^saved .x$ -->' \
	'<!-- test: skip it fails -->' '```sh' false '```' '<!-- test: status 3 -->' '```sh' '(exit 3)' '```'
verdict "a failure before the last line" 1 '```sh' false true '```'
verdict "a failure in a pipeline" 1 '```console' '$ false | cat' '```'
verdict "a shell that ends early" 1 '```sh' 'exit 0' '```'
verdict "other output" 1 '```sh' 'echo a' '```' '<!-- test: expect b -->'
verdict "a command outside the blocks" 1 '' '    ptdump top'
verdict "an unknown comment" 1 '<!-- test: skp -->'
verdict "sudo on the host" 1 '```sh' 'sudo true' '```'
done_testing
