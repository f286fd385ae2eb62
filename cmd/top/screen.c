/* Draws top's frames with ANSI escapes, and restores the terminal. */
#include "screen.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "terminal.h"

/* The alternate screen, without a cursor, and with long lines cut rather than wrapped. */
#define TAKE_OVER "\033[?1049h\033[?25l\033[?7l"
#define HAND_BACK "\033[?7h\033[?25h\033[?1049l"

void screen_open(struct screen *screen)
{
	screen->is_open = isatty(STDOUT_FILENO) && !terminal_is_dumb();
	if (!screen->is_open)
		return;
	screen->reads_keys = tcgetattr(STDIN_FILENO, &screen->saved) == 0;
	if (screen->reads_keys) {
		struct termios keys = screen->saved;

		keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
		keys.c_cc[VMIN] = 1;
		keys.c_cc[VSUSP] = _POSIX_VDISABLE;
		tcsetattr(STDIN_FILENO, TCSANOW, &keys);
	}
	fputs(TAKE_OVER, stdout);
}

void screen_close(struct screen *screen)
{
	if (!screen->is_open)
		return;
	fputs(HAND_BACK, stdout);
	fflush(stdout);
	if (screen->reads_keys)
		tcsetattr(STDIN_FILENO, TCSAFLUSH, &screen->saved);
	screen->is_open = false;
}

static struct winsize screen_size(void)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return size.ws_row && size.ws_col ? size : (struct winsize){ .ws_row = 24, .ws_col = 80 };
}

size_t screen_rows(void)
{
	return screen_size().ws_row;
}

size_t screen_columns(void)
{
	return screen_size().ws_col;
}

/* By bytes, and never inside a character: a line that has wide ones only ends a little early. */
static void put_line(const char *text, size_t length, size_t columns)
{
	if (length > columns)
		for (length = columns; length && ((uint8_t)text[length] & 0xc0) == 0x80;)
			length--;
	fputs("\033[2K", stdout);
	for (size_t i = 0; i < length; i++)
		putchar((uint8_t)text[i] < ' ' || text[i] == 0x7f ? ' ' : text[i]);
}

void screen_draw(const char *text, const char *footer)
{
	struct winsize size = screen_size();

	fputs("\033[H", stdout);
	for (size_t row = 1; row < size.ws_row; row++) {
		size_t length = strcspn(text, "\n");

		put_line(text, length, size.ws_col);
		fputs("\r\n", stdout);
		text += length + (text[length] == '\n');
	}
	fputs("\033[7m", stdout);
	put_line(footer, strlen(footer), size.ws_col);
	fputs("\033[m", stdout);
	fflush(stdout);
}
