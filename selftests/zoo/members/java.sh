# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# HotSpot generates its interpreter, compiles on other threads, and patches calls while they run.
javac -d . "$programs/Words.java"
command="/usr/bin/java -cp . Words $scale"
prints='^97 words, checksum [0-9]+$'
least=99
