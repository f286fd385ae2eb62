"""The lab's own failures, as opposed to those of the scripts it runs."""


class LabError(Exception):
    """The lab could not do what was asked."""


class LabTimeout(LabError):
    """A script, or the whole lab, ran out of time."""
