/* Reads a file of credentials, if it is private. */
#include "credentials.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/base/io.h>

#include "settings_text.h"

#define FILE_MAX_BYTES 65536

static struct error *read_private(const char *path, struct buffer *text)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_system(errno, "cannot open");
	if (status.st_mode & (S_IROTH | S_IWOTH))
		return error_new("every user has access to it; chmod 600 it");
	return read_to_end(fd, FILE_MAX_BYTES, text);
}

static struct error *parse(struct buffer *text, struct store_access *access)
{
	static const char *const names[] = { "user", "password", "token", "tenant", "ca-file" };
	const char **const fields[] = { &access->user, &access->password, &access->token,
					&access->tenant, &access->ca_file };
	char *values[ARRAY_LEN(names)] = { 0 };
	AUTO_ERROR struct error *revealing =
		settings_text_parse(text, "", names, ARRAY_LEN(names), values);

	if (revealing)
		return error_new("a line is not understood; write NAME = VALUE, at most once for "
				 "each of user, password, token, tenant and ca-file");
	/* A password may hold a #, so there are no comments after values. */
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		*fields[i] = values[i] ? value_without_quotes(values[i]) : NULL;
		if (*fields[i] && !**fields[i])
			return error_new("%s has no value; give one, or remove the line", names[i]);
	}
	if (!access->user != !access->password || (access->password && access->token))
		return error_new("give a user with a password, or else a token");
	if (access->user && strchr(access->user, ':'))
		return error_new("the user has a colon; put the password on a line of its own");
	return NULL;
}

struct error *credentials_read(const char *path, struct buffer *text, struct store_access *access)
{
	struct error *error = read_private(path, text) ?: parse(text, access);

	return error ? error_wrap(error, "%s", path) : NULL;
}
