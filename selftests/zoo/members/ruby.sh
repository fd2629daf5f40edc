# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# Ruby: an interpreter with threaded code, and libraries that it loads as it goes.
command="/usr/bin/ruby --disable-gems '$programs/words.rb' $scale"
prints='^97 words, checksum [0-9]+$'
