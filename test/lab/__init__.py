"""A real Xen under QEMU, for tests. The manual is docs/lab.md."""

from .channel import Job, Result
from .domains import Guest
from .errors import LabError, LabTimeout
from .machine import Lab

__all__ = ["Guest", "Job", "Lab", "LabError", "LabTimeout", "Result"]
