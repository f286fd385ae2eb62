/* Files in a tree of folders that belongs to someone else. */
#pragma once

#include <xprof/buffer.h>
#include <xprof/error.h>

/* As open_regular, but no symbolic link or ".." leads out of root. */
MUST_CHECK struct error *open_in_root(const char *root, const char *path, int *fd);

/*
 * Appends the paths of the files and links beneath a folder, each with a NUL after it, shallow
 * ones first. What cannot be read is left out, and so is the far end of a vast tree.
 */
void list_tree(const char *folder, struct buffer *paths);

#define TREE_LISTING_MAX_BYTES (32U << 20)
