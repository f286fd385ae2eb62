/* C++ and Rust names as their programmers wrote them. */
#pragma once

#include <xprof/base/buffer.h>

#define DEMANGLED_MAX_BYTES 16384

/*
 * Appends the name demangled, without parameters or Rust's hash. A suffix such as "@plt" is kept.
 * A name that would exceed the bound loses its middle. One that is not mangled, is malformed or
 * explodes is appended as it is. Of a list of folded functions, the first few different are shown.
 */
void demangle(const char *name, struct buffer *out);

/* The same with a C++ function's parameters, or Rust's hash. */
void demangle_signature(const char *name, struct buffer *out);
