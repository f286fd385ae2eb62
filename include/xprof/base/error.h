/*
 * A fallible function returns NULL on success, or an error that the caller owns. Programs act on
 * its code and errnum, never on its message. That is one line for people: the cause, then "; " and
 * the remedy where there is one. A remedy follows the first "; " of a format, or is error_advise's.
 */
#pragma once

#include <xprof/base/base.h>

/* What some caller must tell from other failures, where the system has no number for it. */
enum error_code {
	ERROR_OTHER,
	ERROR_BAD_COUNTER_SETTING, /* the user's to fix: no other source should cover it up */
	ERROR_GUEST_STARTING,	   /* its memory is likely to be readable soon */
	ERROR_TRACE_IN_USE,	   /* another program is reading Xen's trace */
};

struct error {
	enum error_code code;
	int errnum; /* the system's error, or 0 */
	const char *message;
	const char *cause; /* the message without its remedy */
};

#define RETURNS_ERROR MUST_CHECK __attribute__((returns_nonnull))

RETURNS_ERROR PRINTF(1) struct error *error_new(const char *format, ...);

/* Appends ": " and the system's text for errnum. */
RETURNS_ERROR PRINTF(2) struct error *error_system(int errnum, const char *format, ...);

/*
 * Both consume cause, and keep its code and errnum. The first puts "CONTEXT: " before its message,
 * the second "; REMEDY" after.
 */
RETURNS_ERROR PRINTF(2) struct error *error_wrap(struct error *cause, const char *format, ...);
RETURNS_ERROR PRINTF(2) struct error *error_advise(struct error *cause, const char *format, ...);

RETURNS_ERROR struct error *error_no_memory(void);

/* Returns the same error. */
RETURNS_ERROR struct error *error_with_code(enum error_code code, struct error *error);

/* False for NULL. */
bool error_is(const struct error *error, enum error_code code);

/* An error as plain bytes, for another process. All zeroes is success. */
struct packed_error {
	uint32_t code;
	int32_t errnum;
	uint32_t cause_length;
	char message[1024];
};

/* Both take NULL for success. A long message is cut. */
struct packed_error error_pack(const struct error *error);
MUST_CHECK struct error *error_unpack(const struct packed_error *packed);

#ifdef __clang_analyzer__
/*
 * The analyser does not read returns_nonnull, and would follow a failure as if it were a
 * success.
 */
static inline struct error *error_certain(struct error *error)
{
	if (!error)
		__builtin_unreachable();
	return error;
}
#define error_new(...) error_certain(error_new(__VA_ARGS__))
#define error_system(...) error_certain(error_system(__VA_ARGS__))
#define error_wrap(...) error_certain(error_wrap(__VA_ARGS__))
#define error_advise(...) error_certain(error_advise(__VA_ARGS__))
#define error_with_code(...) error_certain(error_with_code(__VA_ARGS__))
#define error_no_memory() error_certain(error_no_memory())
#endif

void error_destroy(struct error *error);
DEFINE_CLEANUP(error)
#define AUTO_ERROR CLEANUP(error_destroyp)

/* Keeps the first of several errors in *first. */
void error_keep_first(struct error **first, struct error *next);

#define TRY(call)                              \
	do {                                   \
		struct error *error_ = (call); \
		if (error_)                    \
			return error_;         \
	} while (0)

/* For an expression that is false or NULL when memory ran out. */
#define TRY_ALLOC(succeeded)                      \
	do {                                      \
		if (!(succeeded))                 \
			return error_no_memory(); \
	} while (0)
