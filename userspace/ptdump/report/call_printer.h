/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* print_call() for a long listing, on several threads. Nothing else may be printed meanwhile. */
#ifndef PTDUMP_CALL_PRINTER_H
#define PTDUMP_CALL_PRINTER_H

#include <ptmod/calls.h>

struct call_printer;

struct call_printer *call_printer_open(unsigned int jobs, bool lines);
void call_printer_add(struct call_printer *printer, const struct ptmod_call *call);

/* Prints what is left. */
void call_printer_close(struct call_printer *printer);

#endif
