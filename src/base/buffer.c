/* Appends bytes and formatted text to a growable buffer. */
#include <xprof/base/buffer.h>

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
	uint8_t *at = buffer_room(buffer, size);

	if (!at || !size)
		return;
	memcpy(at, bytes, size);
	buffer->len += size;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	int size = vasprintf(&text, format, args);

	va_end(args);
	if (size < 0) {
		buffer->failed = true;
		return;
	}
	buffer_append(buffer, text, (size_t)size);
	free(text);
}

const char *buffer_string(struct buffer *buffer)
{
	uint8_t *end = buffer_room(buffer, 1);

	if (!end)
		return "";
	*end = '\0';
	return (const char *)buffer->data;
}

void buffer_deinit(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}
