/* Judges a text by what debug information says of it, for compilers that leave no digest. */
#pragma once

#include <xprof/symbolize/code.h>

/* A place where code, or a function's name, was when the file was compiled. */
struct source_mark {
	uint32_t line;
	uint32_t column;      /* from 1; 0 if unknown */
	const char *function; /* NULL for code */
};

typedef VEC(struct source_mark) source_mark_vec;

/* For each test, a line that fails it; or 0. */
struct source_misfits {
	uint32_t line;	 /* it is missing or blank, or lacks the function that was defined there */
	uint32_t column; /* no token starts there; so also if the file was preprocessed apart */
};

/* The file's lines must have been indexed. */
struct source_misfits source_find_misfits(const struct source_file *file,
					  const source_mark_vec *marks);
