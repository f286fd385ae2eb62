"""What a program showed on a pseudo-terminal."""

import errno


def read_to_the_end(screen):
    """Waits for every writer to close, as one read may give only a part. Closes `screen`."""
    shown = b""
    with open(screen, "rb", buffering=0) as file:
        try:
            while piece := file.read(4096):
                shown += piece
        except OSError as error:
            if error.errno != errno.EIO:
                raise
    return shown
