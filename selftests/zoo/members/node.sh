# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# V8 compiles, patches and throws away code in pages that are writable and executable.
command="/usr/bin/node '$programs/words.js' $scale"
prints='^97 words, checksum [0-9]+$'
least=99
