/* The terminal, taken over: whole frames out, single keys in. */
#pragma once

#include <termios.h>

#include <xprof/base/base.h>

struct screen {
	bool is_open;
	bool reads_keys;
	struct termios saved;
};

/* Leaves it closed unless standard output is a terminal that can be drawn on. */
void screen_open(struct screen *screen);
void screen_close(struct screen *screen);

size_t screen_rows(void);
size_t screen_columns(void);

/* As much of the text as fits, and the footer on the last row. */
void screen_draw(const char *text, const char *footer);
