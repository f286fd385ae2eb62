/* The constants of "Archives" in docs/format.md. */
#pragma once

#include "format.h"

#define CHUNK_FILE ((enum chunk_kind)5)
#define CHUNK_CONTENTS ((enum chunk_kind)6)
#define RECORD_FILE 65
#define RECORD_CONTENTS 66
#define MAX_ARCHIVED_FILES (1U << 18)
