/* Files in a tree of folders that belongs to someone else. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>

/* As open_regular, but no symbolic link or ".." leads out of root. */
MUST_CHECK struct error *open_in_root(const char *root, const char *path, int *fd);

/* The same for a file of any kind, as an O_PATH descriptor; -1 with errno on failure. */
int locate_in_root(const char *root, const char *path);

/* Opens the regular file that an O_PATH descriptor stands for. */
MUST_CHECK struct error *open_located(int handle, int *fd);

/*
 * Appends the paths of the files and links beneath a folder, each with a NUL after it, shallow
 * ones first. What cannot be read is left out, and so is the far end of a vast tree.
 */
void list_tree(const char *folder, struct buffer *paths);

#define TREE_LISTING_MAX_BYTES (32U << 20)
