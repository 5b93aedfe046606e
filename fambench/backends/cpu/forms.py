"""The forms on a CPU."""

from fambench.backends.cpu import passes
from fambench.backends.primitives import add_device

add_device("cpu", passes)
