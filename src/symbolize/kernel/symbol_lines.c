/* Parses kallsyms a block at a time, as it has some hundred thousand lines. */
#include "symbol_lines.h"

#include <errno.h>
#include <string.h>

#define BLOCK_BYTES (64U << 10)

/* strtoull would take a sixth of the time that kallsyms takes to read. */
static char *parse_address(char *text, uint64_t *address)
{
	static const uint8_t digits[256] = {
		['0'] = 1,  2,	3,  4,	5,  6,	7,	    8,	9,  10, /* each plus one */
		['A'] = 11, 12, 13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16,
	};
	uint64_t value = 0;

	for (int count = 0; count < 16 && digits[(uint8_t)*text]; count++)
		value = value << 4 | (digits[(uint8_t)*text++] - 1U);
	*address = value;
	return text;
}

static bool parse_line(char *text, struct symbol_line *line)
{
	char *at = parse_address(text, &line->address);

	if (at == text || at[0] != ' ' || !at[1] || at[2] != ' ')
		return false;
	line->type = at[1];
	line->name = at + 3;
	line->module = NULL;
	at += 3 + strcspn(at + 3, " \t\r");
	if (*at) {
		char *bracket = strchr(at + 1, '[');

		*at = '\0';
		if (bracket) {
			bracket[strcspn(bracket, "]")] = '\0';
			line->module = bracket + 1;
		}
	}
	/* On Arm, modules list their assembler's marks and labels too. */
	return *line->name && *line->name != '$' && strncmp(line->name, ".L", 2) != 0;
}

struct error *symbol_lines_read(int fd, symbol_line_handler *handle, void *context)
{
	AUTO_FREE char *block = malloc(BLOCK_BYTES);
	size_t held = 0;

	TRY_ALLOC(block);
	for (;;) {
		ssize_t count = TEMP_FAILURE_RETRY(read(fd, block + held, BLOCK_BYTES - held));
		char *start = block;

		if (count <= 0)
			return count ? error_system(errno, "cannot read") : NULL;
		held += (size_t)count;
		for (char *end; (end = memchr(start, '\n', held)); start = end + 1) {
			struct symbol_line line;

			*end = '\0';
			held -= (size_t)(end + 1 - start);
			if (parse_line(start, &line))
				TRY(handle(context, &line));
		}
		if (held == BLOCK_BYTES)
			return error_new("it has a line of more than %u bytes", BLOCK_BYTES);
		memmove(block, start, held);
	}
}

bool symbol_line_is_code(const struct symbol_line *line)
{
	return line->type == 't' || line->type == 'T' || line->type == 'w' || line->type == 'W';
}

struct error *symbol_line_add(struct symtab *table, const struct symbol_line *line, uint64_t bound)
{
	struct symtab_entry entry = {
		.start = line->address,
		.end = bound,
		.binding = line->type == 'T'   ? BINDING_GLOBAL
			   : line->type == 't' ? BINDING_LOCAL
					       : BINDING_WEAK,
	};

	return symtab_add(table, entry, line->name,
			  symbol_line_is_code(line) ? strlen(line->name) : 0);
}

struct error *core_symbols_add(void *context, const struct symbol_line *line)
{
	struct core_symbols *core = context;

	if (line->module || !line->address)
		return NULL;
	/* On arm64 this one counts as data. */
	if (line->name[0] == '_' && line->name[1] == 'e' && strcmp(line->name, "_etext") == 0)
		core->end = line->address;
	if (!symbol_line_is_code(line))
		return NULL;
	if (!core->start && strcmp(line->name, "_stext") == 0)
		core->start = line->address;
	/* Code beyond _etext ran at boot and has been freed. */
	return core->end && line->address >= core->end
		       ? NULL
		       : symbol_line_add(&core->table, line, UINT64_MAX);
}
