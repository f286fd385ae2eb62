/* Builds errors: each is one allocation, with its message and its cause after it. */
#include <xprof/base/error.h>

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#undef error_new
#undef error_system
#undef error_wrap
#undef error_advise
#undef error_with_code
#undef error_no_memory

static struct error no_memory = { ERROR_OTHER, ENOMEM, "out of memory", "out of memory" };

struct error *error_no_memory(void)
{
	return &no_memory;
}

/* The message is the three strings joined, and the cause is its start. */
static struct error *join(enum error_code code, int errnum, size_t cause_length, const char *head,
			  const char *separator, const char *tail)
{
	const size_t length = strlen(head) + strlen(separator) + strlen(tail);
	struct error *error = malloc(sizeof(*error) + 2 * (length + 1));

	if (!error)
		return &no_memory;

	char *message = (char *)(error + 1);
	char *cause = stpcpy(stpcpy(stpcpy(message, head), separator), tail) + 1;

	*(char *)mempcpy(cause, message, MIN(cause_length, length)) = '\0';
	*error = (struct error){ code, errnum, message, cause };
	return error;
}

/* The remedy is looked for in the format alone: a value, such as a path, may hold a semicolon. */
__attribute__((format(printf, 1, 0))) static size_t measure_cause(const char *format, va_list args)
{
	const char *remedy = strstr(format, "; ");
	AUTO_FREE char *cause = remedy ? strndup(format, (size_t)(remedy - format)) : NULL;

	return cause ? (size_t)vsnprintf(NULL, 0, cause, args) : SIZE_MAX;
}

/* NULL if memory ran out. */
#define FORMATTED(format)                               \
	({                                              \
		va_list args;                           \
		char *made;                             \
		va_start(args, format);                 \
		if (vasprintf(&made, format, args) < 0) \
			made = NULL;                    \
		va_end(args);                           \
		made;                                   \
	})

struct error *error_new(const char *format, ...)
{
	AUTO_FREE char *text = FORMATTED(format);
	va_list values;

	va_start(values, format);

	const size_t cause_length = measure_cause(format, values);

	va_end(values);
	return text ? join(ERROR_OTHER, 0, cause_length, text, "", "") : &no_memory;
}

struct error *error_system(int errnum, const char *format, ...)
{
	AUTO_FREE char *text = FORMATTED(format);

	return text ? join(ERROR_OTHER, errnum, SIZE_MAX, text, ": ", strerror(errnum))
		    : &no_memory;
}

struct error *error_wrap(struct error *cause, const char *format, ...)
{
	AUTO_ERROR struct error *inner = cause;
	AUTO_FREE char *context = FORMATTED(format);

	TRY_ALLOC(context);
	return join(inner->code, inner->errnum,
		    strlen(context) + strlen(": ") + strlen(inner->cause), context, ": ",
		    inner->message);
}

struct error *error_advise(struct error *cause, const char *format, ...)
{
	AUTO_ERROR struct error *inner = cause;
	AUTO_FREE char *remedy = FORMATTED(format);

	TRY_ALLOC(remedy);
	return join(inner->code, inner->errnum, strlen(inner->cause), inner->message, "; ", remedy);
}

struct error *error_with_code(enum error_code code, struct error *error)
{
	if (error != &no_memory)
		error->code = code;
	return error;
}

bool error_is(const struct error *error, enum error_code code)
{
	return error && error->code == code;
}

struct packed_error error_pack(const struct error *error)
{
	struct packed_error packed = { 0 };

	if (error) {
		packed.code = error->code;
		packed.errnum = error->errnum;
		packed.cause_length = (uint32_t)strlen(error->cause);
		snprintf(packed.message, sizeof(packed.message), "%s", error->message);
	}
	return packed;
}

struct error *error_unpack(const struct packed_error *packed)
{
	char message[sizeof(packed->message) + 1] = "";

	memcpy(message, packed->message, sizeof(packed->message));
	return *message ? join(packed->code, packed->errnum, packed->cause_length, message, "", "")
			: NULL;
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
