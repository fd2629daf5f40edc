// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Each conversion is parsed here and rebuilt from known parts, so that the C library sees only one
 * whose type is that of the value passed with it.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "analysis/ptwrite/log/format.h"

static const char flag_letters[] = "-+ #0";

struct conversion {
	unsigned int flags; /* bits that stand for flag_letters */
	int width, precision; /* a negative precision is none */
	unsigned int bits; /* of an integer */
	bool long_double;
	bool missing; /* an argument that it needs */
	char letter;
	uint64_t value;
};

struct parser {
	const char *at;
	const struct log_arguments *arguments;
	size_t next; /* argument */
};

static void append(struct log_text *text, const char *format, va_list values)
{
	int size = vsnprintf(text->at + text->len, sizeof(text->at) - text->len, format, values);

	text->len = min_u64(text->len + (size > 0 ? size : 0), PTMOD_MESSAGE_MAX);
	text->at[text->len] = '\0';
}

void log_print(struct log_text *text, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	append(text, format, values);
	va_end(values);
}

static void put(struct log_text *text, const char *bytes, size_t size)
{
	size = min_u64(size, PTMOD_MESSAGE_MAX - text->len);
	memcpy(text->at + text->len, bytes, size);
	text->len += size;
	text->at[text->len] = '\0';
}

static bool accept(struct parser *parser, char c)
{
	if (*parser->at != c)
		return false;
	parser->at++;
	return true;
}

static int parse_number(struct parser *parser)
{
	int number = 0;

	while (*parser->at >= '0' && *parser->at <= '9')
		number = min_u64(number * 10 + *parser->at++ - '0', PTMOD_MESSAGE_MAX);
	return number;
}

/* The N of "N$", or 0. */
static size_t parse_position(struct parser *parser)
{
	const char *start = parser->at;
	int position = parse_number(parser);

	if (position && accept(parser, '$'))
		return position;
	parser->at = start;
	return 0;
}

static uint64_t take(struct parser *parser, size_t position, struct conversion *conversion)
{
	size_t index = position ? position - 1 : parser->next++;

	if (index < parser->arguments->nr_values)
		return parser->arguments->values[index];
	conversion->missing = true;
	return 0;
}

static int parse_amount(struct parser *parser, struct conversion *conversion)
{
	int32_t amount;

	if (!accept(parser, '*'))
		return parse_number(parser);
	amount = take(parser, parse_position(parser), conversion);
	if (amount < -PTMOD_MESSAGE_MAX)
		return -PTMOD_MESSAGE_MAX;
	return amount > PTMOD_MESSAGE_MAX ? PTMOD_MESSAGE_MAX : amount;
}

static void parse_flags(struct parser *parser, struct conversion *conversion)
{
	for (; *parser->at; parser->at++) {
		const char *flag = strchr(flag_letters, *parser->at);

		if (flag)
			conversion->flags |= 1u << (flag - flag_letters);
		else if (*parser->at != '\'' && *parser->at != 'I') /* these need a locale */
			break;
	}
}

static void parse_length(struct parser *parser, struct conversion *conversion)
{
	conversion->bits = 32;
	if (accept(parser, 'h')) {
		conversion->bits = accept(parser, 'h') ? 8 : 16;
	} else if (*parser->at && strchr("lLqjzZt", *parser->at)) {
		conversion->bits = 64;
		conversion->long_double = *parser->at == 'L';
		parser->at++;
		accept(parser, 'l');
	}
}

/* False if it is none that can be shown, such as %n and %m. */
static bool parse_conversion(struct parser *parser, struct conversion *conversion)
{
	size_t position = parse_position(parser);

	parse_flags(parser, conversion);
	conversion->width = parse_amount(parser, conversion);
	conversion->precision = accept(parser, '.') ? parse_amount(parser, conversion) : -1;
	parse_length(parser, conversion);
	conversion->letter = *parser->at;
	if (!conversion->letter)
		return false;
	parser->at++;
	if (!strchr("diouxXbBeEfFgGaAcspn", conversion->letter))
		return false;
	conversion->value = take(parser, position, conversion);
	return conversion->letter != 'n';
}

/* The values that follow are the width, the precision and one of the type that @length gives. */
static void print(struct log_text *text, const struct conversion *conversion, const char *length,
		  ...)
{
	char format[16] = "%", *end = format + 1;
	va_list values;

	for (size_t i = 0; flag_letters[i]; i++) {
		if (conversion->flags >> i & 1)
			*end++ = flag_letters[i];
	}
	end = stpcpy(stpcpy(end, "*.*"), length);
	*end = conversion->letter;
	va_start(values, length);
	append(text, format, values);
	va_end(values);
}

static void print_string(struct log_text *text, const struct conversion *conversion,
			 const struct log_arguments *arguments)
{
	size_t size = 0,
	       limit = conversion->precision < 0 ? PTMOD_MESSAGE_MAX : conversion->precision;
	const char *string = NULL;

	if (!conversion->value) {
		string = "(null)";
		size = limit < strlen(string) ? 0 : strlen(string);
	} else if (conversion->bits == 32) {
		string = arguments->constant(arguments->arg, conversion->value, &size);
	}
	if (string)
		print(text, conversion, "", conversion->width, (int)min_u64(size, limit), string);
	else
		log_print(text, "<string at 0x%" PRIx64 ">", conversion->value);
}

static void print_value(struct log_text *text, const struct conversion *conversion,
			const struct log_arguments *arguments)
{
	int width = conversion->width, precision = conversion->precision;
	unsigned int spare = 64 - conversion->bits;
	uint64_t value = conversion->value;
	double real;

	switch (conversion->letter) {
	case 'd':
	case 'i':
		print(text, conversion, "ll", width, precision,
		      (long long)(value << spare) >> spare);
		break;
	case 'o':
	case 'u':
	case 'x':
	case 'X':
	case 'b':
	case 'B':
		print(text, conversion, "ll", width, precision,
		      (unsigned long long)(value << spare >> spare));
		break;
	case 'c':
		if (conversion->bits == 64 && (uint32_t)value > 0x7f)
			log_print(text, "<U+%04" PRIX32 ">", (uint32_t)value);
		else
			print(text, conversion, "", width, -1, (int)value);
		break;
	case 'p':
		print(text, conversion, "", width, precision, (void *)(uintptr_t)value);
		break;
	case 's':
		print_string(text, conversion, arguments);
		break;
	default:
		memcpy(&real, &value, sizeof(real));
		if (conversion->long_double)
			print(text, conversion, "L", width, precision, (long double)real);
		else
			print(text, conversion, "", width, precision, real);
	}
}

void log_format(struct log_text *text, const char *format, const struct log_arguments *arguments)
{
	struct parser parser = { .at = format, .arguments = arguments };

	while (text->len < PTMOD_MESSAGE_MAX) {
		const char *percent = strchrnul(parser.at, '%');
		struct conversion conversion = { 0 };

		put(text, parser.at, percent - parser.at);
		if (!*percent)
			break;
		parser.at = percent + 1;
		if (accept(&parser, '%'))
			put(text, "%", 1);
		else if (!parse_conversion(&parser, &conversion))
			put(text, percent, parser.at - percent);
		else if (conversion.missing)
			put(text, "<?>", 3);
		else
			print_value(text, &conversion, arguments);
	}
}
