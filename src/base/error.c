#include <xprof/base/error.h>

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#undef error_new
#undef error_system
#undef error_wrap
#undef error_advise
#undef error_no_memory

static struct error no_memory = { ENOMEM, "out of memory" };

struct error *error_no_memory(void)
{
	return &no_memory;
}

/*
 * The message is head, separator, the formatted text, separator, tail; head and tail may be
 * NULL.
 */
__attribute__((format(printf, 4, 0))) static struct error *
compose(int errnum, const char *head, const char *tail, const char *format, va_list args)
{
	AUTO_FREE char *middle = NULL;

	if (vasprintf(&middle, format, args) < 0) {
		middle = NULL;
		return &no_memory;
	}

	size_t size = (head ? strlen(head) : 0) + strlen(middle) + (tail ? strlen(tail) : 0) + 5;
	struct error *error = malloc(sizeof(*error) + size);

	if (!error)
		return &no_memory;
	char *message = (char *)(error + 1);

	snprintf(message, size, "%s%s%s%s%s", head ? head : "", head ? "; " : "", middle,
		 tail ? ": " : "", tail ? tail : "");
	*error = (struct error){ errnum, message };
	return error;
}

#define COMPOSE(errnum, head, tail, format)                                     \
	({                                                                      \
		va_list args;                                                   \
		va_start(args, format);                                         \
		struct error *made = compose(errnum, head, tail, format, args); \
		va_end(args);                                                   \
		made;                                                           \
	})

struct error *error_new(const char *format, ...)
{
	return COMPOSE(0, NULL, NULL, format);
}

struct error *error_system(int errnum, const char *format, ...)
{
	return COMPOSE(errnum, NULL, strerror(errnum), format);
}

struct error *error_wrap(struct error *cause, const char *format, ...)
{
	struct error *error = COMPOSE(cause->errnum, NULL, cause->message, format);

	error_destroy(cause);
	return error;
}

struct error *error_advise(struct error *cause, const char *format, ...)
{
	struct error *error = COMPOSE(cause->errnum, cause->message, NULL, format);

	error_destroy(cause);
	return error;
}

void error_destroy(struct error *error)
{
	if (error != &no_memory)
		free(error);
}

void error_keep_first(struct error **first, struct error *next)
{
	if (*first)
		error_destroy(next);
	else
		*first = next;
}
