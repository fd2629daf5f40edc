# SPDX-License-Identifier: GPL-2.0
# Turns uapi/ptmod.h into a C file whose assembly lists every constant, struct and field in it.

function number(name)
{
	printf "asm(\"# @ %s %%c0\" : : \"i\"((int)(%s)));\n", name, name
}

function field(path)
{
	printf "asm(\"# @ %s.%s at %%c0 size %%c1\" : : \"i\"(__builtin_offsetof(struct %s, %s)), ",
		type, path, type, path
	printf "\"i\"(sizeof(((struct %s *)0)->%s)));\n", type, path
}

BEGIN {
	print "#include \"uapi/ptmod.h\""
	print "void list(void) {"
}

{
	sub(/[ \t]*\/\*.*\*\//, "")
}

/^#define PTMOD_/ && $3 !~ /"/ {
	number($2)
}

/^\tPTMOD_[A-Z_]+( = .*)?,$/ {
	sub(/,/, "", $1)
	number($1)
}

/^struct .* \{$/ {
	type = $2
	printf "asm(\"# @ %s size %%c0\" : : \"i\"(sizeof(struct %s)));\n", type, type
}

/^\};$/ {
	type = ""
}

type && /^\t+struct \{$/ {
	nested = 1
	members = 0
}

type && /[]a-z0-9];$/ {
	name = $NF
	sub(/[[;].*/, "", name)
	if (!nested) {
		field(name)
	} else if ($1 != "}") {
		member[members++] = name
	} else {
		for (i = 0; i < members; i++)
			field(name "." member[i])
		nested = 0
	}
}

END {
	print "}"
}
