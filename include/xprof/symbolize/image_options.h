/* Moved; include the new one. */
#include <xprof/base/image_options.h>
