/* A growable array. All zeroes is an empty one. Growing moves the elements. */
#pragma once

#include <xprof/base/base.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a declared name */
#define VEC(type)           \
	struct {            \
		type *data; \
		size_t len; \
		size_t cap; \
	}

#define vec_each(item, vec)                                                                     \
	for (typeof(*(vec)->data) *item = (vec)->data; item && item < (vec)->data + (vec)->len; \
	     item++)
/* NOLINTEND(bugprone-macro-parentheses) */

MUST_CHECK bool vec_grow(void *address_of_data, size_t *cap, size_t needed, size_t element_size);

/* Makes room for count elements in all. False if memory ran out, as for the next two. */
#define vec_reserve(vec, count)   \
	((count) <= (vec)->cap || \
	 vec_grow(&(vec)->data, &(vec)->cap, (count), sizeof(*(vec)->data)))

#define vec_push(vec, ...)                   \
	(vec_reserve(vec, (vec)->len + 1) && \
	 ((vec)->data[(vec)->len] = (__VA_ARGS__), ++(vec)->len))

/* Sets the length. New elements are zeroed. */
#define vec_resize(vec, count)                                                          \
	({                                                                              \
		size_t count_ = (count);                                                \
		bool fits_ = vec_reserve(vec, count_);                                  \
		if (fits_ && count_ > (vec)->len)                                       \
			__builtin_memset((vec)->data + (vec)->len, 0,                   \
					 (count_ - (vec)->len) * sizeof(*(vec)->data)); \
		if (fits_)                                                              \
			(vec)->len = count_;                                            \
		fits_;                                                                  \
	})

#define vec_sort(vec, compare) \
	((vec)->len ? qsort((vec)->data, (vec)->len, sizeof(*(vec)->data), compare) : (void)0)

#define vec_deinit(vec) (free((vec)->data), (vec)->data = NULL, (vec)->len = (vec)->cap = 0)

typedef VEC(uint32_t) u32_vec;
typedef VEC(uint64_t) u64_vec;

static inline void u32_vec_deinit(u32_vec *vec)
{
	vec_deinit(vec);
}

static inline void u64_vec_deinit(u64_vec *vec)
{
	vec_deinit(vec);
}
