/* Copies a guest's kernel a window at a time, across the holes that KASLR leaves. */
#include "kernel_copy.h"

#define WINDOW_BYTES (WINDOW_PAGES * XEN_PAGE_BYTES)
#define MAX_WINDOWS 64
/* Enough for the offsets of a million symbols, which may follow the tokens. */
#define WINDOWS_AFTER_TOKENS 2
#define TOKENS_MAX_BYTES (8U << 10)

void kernel_copy_deinit(struct kernel_copy *copy)
{
	buffer_deinit(&copy->bytes);
}

struct cursor kernel_copy_from(const struct kernel_copy *copy, uint64_t address)
{
	struct cursor bytes = cursor_over(copy->bytes.data, copy->bytes.len);

	cursor_take(&bytes, address - copy->address);
	return bytes;
}

static struct error *copy_next_window(struct kernel_copy *copy)
{
	const struct guest_window *window = copy->memory->window;
	uint64_t at = copy->address + copy->bytes.len;

	copy->ended |= at >= GUEST_LINUX.end || copy->windows >= MAX_WINDOWS ||
		       copy->empty_windows >= MAX_EMPTY_WINDOWS;
	if (copy->ended)
		return NULL;
	TRY(copy->memory->fetch(copy->memory, at, WINDOW_PAGES));
	if (!memchr(window->present, true, WINDOW_PAGES)) {
		copy->ended = true;
		copy->empty_windows++;
		copy->next_run = window->resume > at ? window->resume : 0;
		return NULL;
	}

	uint8_t *room = buffer_room(&copy->bytes, WINDOW_BYTES);

	TRY_ALLOC(room);
	copy->windows++;
	for (size_t i = 0; i < WINDOW_PAGES; i++)
		if (window->present[i])
			memcpy(room + i * XEN_PAGE_BYTES, window->pages[i], XEN_PAGE_BYTES);
		else
			memset(room + i * XEN_PAGE_BYTES, 0, XEN_PAGE_BYTES);
	copy->bytes.len += WINDOW_BYTES;
	return NULL;
}

struct error *kernel_copy_find_symbols(struct kernel_copy *copy, struct kallsyms *symbols)
{
	for (int tries = 0; (!copy->ended || copy->next_run) && tries < 2;) {
		if (copy->ended) {
			copy->address = copy->next_run;
			copy->bytes.len = copy->next_run = 0;
			copy->ended = false;
		}

		size_t searched = copy->bytes.len - MIN(copy->bytes.len, TOKENS_MAX_BYTES);

		TRY(copy_next_window(copy));

		const struct cursor fresh = kernel_copy_from(copy, copy->address + searched);

		copy->has_banner = copy->has_banner ||
				   (fresh.left && memmem(fresh.at, fresh.left, BANNER_START,
							 strlen(BANNER_START)));
		if (!kallsyms_may_be_in(fresh))
			continue;
		for (int i = 0; i < WINDOWS_AFTER_TOKENS; i++)
			TRY(copy_next_window(copy));
		if (kallsyms_decode(symbols, kernel_copy_from(copy, copy->address), copy->address))
			break;
		tries++;
	}
	return NULL;
}

struct error *kernel_copy_finish(struct kernel_copy *copy)
{
	while (!copy->ended)
		TRY(copy_next_window(copy));
	return NULL;
}
