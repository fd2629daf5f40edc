#compdef ptdump ptmod-vm ptmod-cc ptmod-afl
# SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause

local -a lines offers
local kind ret=1

lines=("${(@f)$("@PREFIX@/share/ptmod/complete" "${(@Q)words[1,CURRENT-1]}" "$PREFIX")}")
kind=$lines[1]
offers=("${(@)${(@)${(@)lines[2,-1]#--[^[:space:]]#=}/$'\t'/:}%:}")
if [[ $kind == command* ]]; then
	shift ${kind#* } words
	(( CURRENT -= ${kind#* } ))
	_normal
	return
fi
compset -P 1 '--[^=]#='
(( $#offers )) && _describe word offers && ret=0
case $kind in
files) _files && ret=0 ;;
folders) _files -/ && ret=0 ;;
pids) _pids && ret=0 ;;
esac
return ret
