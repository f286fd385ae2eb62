/* Writes a command line, and leaves out of one whatever is not known to be the recorder's own. */
#include <xprof/stream/command_line.h>

#include <string.h>

#define LEFT_OUT "..."

/* Those of xprof record, and the common ones of perf record. */
#define SHORT_FLAGS "aghbBdiNnPqRsTvW"
#define SHORT_WITH_VALUE "cCeFoptDGjkmru"

enum option_kind {
	UNKNOWN_OPTION,
	FLAG,
	HAS_VALUE,
	HAS_PRIVATE_VALUE,
};

static const struct {
	const char *name;
	enum option_kind kind;
} long_options[] = {
	{ "all-cpus", FLAG },
	{ "call-graph", HAS_VALUE },
	{ "clockid", HAS_VALUE },
	{ "count", HAS_VALUE },
	{ "cpu", HAS_VALUE },
	{ "duration", HAS_VALUE },
	{ "event", HAS_VALUE },
	{ "freq", HAS_VALUE },
	{ "guest-freq", HAS_VALUE },
	{ "guest-memory", HAS_VALUE },
	{ "guest-root", HAS_VALUE },
	{ "image-path", HAS_VALUE },
	{ "interval", HAS_VALUE },
	{ "keep-size", HAS_VALUE },
	{ "keep-time", HAS_VALUE },
	{ "mmap-pages", HAS_VALUE },
	{ "off-cpu", FLAG },
	{ "on-rotate", HAS_PRIVATE_VALUE },
	{ "output", HAS_VALUE },
	{ "passive-domains", HAS_VALUE },
	{ "passive-images", HAS_VALUE },
	{ "pid", HAS_VALUE },
	{ "quiet", FLAG },
	{ "rotate", HAS_VALUE },
	{ "stack-size", HAS_VALUE },
	{ "tid", HAS_VALUE },
	{ "vmlinux", HAS_VALUE },
	{ "xen", HAS_VALUE },
	{ "xen-source", HAS_VALUE },
	{ "xen-trace", FLAG },
};

struct scanner {
	const char *rest; /* NULL after the last word */
	bool is_quoted;	  /* as for a shell, by xprof; perf only puts spaces between words */
	const char *word; /* as it is written, quotes included */
	size_t size;
};

static bool next_word(struct scanner *scanner)
{
	const char *at = scanner->rest;

	if (!at)
		return false;
	for (bool in_quotes = false; *at && (in_quotes || *at != ' '); at++) {
		if (scanner->is_quoted && *at == '\'')
			in_quotes = !in_quotes;
		else if (scanner->is_quoted && !in_quotes && *at == '\\' && at[1])
			at++;
	}
	scanner->word = scanner->rest;
	scanner->size = (size_t)(at - scanner->rest);
	scanner->rest = *at ? at + 1 : NULL;
	return true;
}

static bool word_is(const struct scanner *scanner, const char *text)
{
	return scanner->size == strlen(text) && memcmp(scanner->word, text, scanner->size) == 0;
}

static void keep_word(const struct scanner *scanner, struct buffer *out)
{
	buffer_append(out, " ", 1);
	buffer_append(out, scanner->word, scanner->size);
}

/* As getopt_long does, this takes a prefix that only one option has. */
static enum option_kind find_long_option(const char *name, size_t size)
{
	enum option_kind kind = UNKNOWN_OPTION;
	size_t matches = 0;

	for (size_t i = 0; i < ARRAY_LEN(long_options); i++) {
		if (strncmp(long_options[i].name, name, size) != 0)
			continue;
		kind = long_options[i].kind;
		if (!long_options[i].name[size])
			return kind;
		matches++;
	}
	return matches == 1 ? kind : UNKNOWN_OPTION;
}

/* option is the scanner's word without an opening quote. False if it is not known. */
static bool keep_option(struct scanner *scanner, const char *option, struct buffer *out)
{
	const char *end = scanner->word + scanner->size, *after;
	enum option_kind kind;

	if (option[1] == '-') {
		after = option + strcspn(option, "= ");
		kind = find_long_option(option + 2, (size_t)(after - option - 2));
	} else {
		after = option + 1 + strspn(option + 1, SHORT_FLAGS);
		kind = after == end			    ? FLAG
		       : strchr(SHORT_WITH_VALUE, *after++) ? HAS_VALUE
							    : UNKNOWN_OPTION;
	}
	if (kind == UNKNOWN_OPTION)
		return false;
	if (kind == HAS_PRIVATE_VALUE)
		buffer_printf(out, " %.*s=" LEFT_OUT, (int)(after - option), option);
	else
		keep_word(scanner, out);
	if (kind != FLAG && after == end && next_word(scanner) && kind == HAS_VALUE)
		keep_word(scanner, out);
	return true;
}

static bool is_at_comment(const struct scanner *scanner)
{
	return scanner->is_quoted && word_is(scanner, "#");
}

/* Returns whether the scanner is at a word that was not kept. */
static bool keep_up_to_program(struct scanner *scanner, struct buffer *out)
{
	for (bool has_options = true; next_word(scanner);) {
		const char *text = scanner->word + (scanner->is_quoted && *scanner->word == '\'');

		if (has_options && word_is(scanner, "--")) {
			keep_word(scanner, out);
			has_options = false;
		} else if (has_options && *text == '-') {
			if (!keep_option(scanner, text, out))
				return true;
		} else if (is_at_comment(scanner) || memchr(scanner->word, '=', scanner->size)) {
			return true;
		} else {
			keep_word(scanner, out);
			return next_word(scanner);
		}
	}
	return false;
}

void command_line_redact(const char *line, struct buffer *out)
{
	struct scanner scanner = { .rest = line };

	next_word(&scanner);
	buffer_append(out, scanner.word, scanner.size);
	scanner.is_quoted = word_is(&scanner, "xprof");

	/* The subcommand. */
	if (scanner.rest && *scanner.rest != '-' && next_word(&scanner))
		keep_word(&scanner, out);
	if (!keep_up_to_program(&scanner, out))
		return;
	if (!is_at_comment(&scanner))
		buffer_printf(out, " " LEFT_OUT);
	while (!is_at_comment(&scanner))
		if (!next_word(&scanner))
			return;
	buffer_printf(out, " %s", scanner.word);
}

void command_line_append(struct buffer *line, const char *word)
{
	const bool plain = *word && !word[strcspn(word, " \t\n'\"\\$&|;<>()*?`#~!{}[]")];

	buffer_printf(line, " %s", plain ? "" : "'");
	for (; *word; word++)
		buffer_append(line, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
	buffer_append(line, "'", !plain);
}
