# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# LuaJIT flips its pages between writable and executable, so all of it must be decoded.
command="/usr/bin/luajit '$programs/words.lua' $scale"
prints='^97 words, checksum [0-9]+$'
