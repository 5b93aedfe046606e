"""Importing this registers the forms of every device that is at hand."""

from importlib import import_module
from importlib.util import find_spec

import torch

from fambench.backends.primitives import PASSES as PASSES
from fambench.backends.table import FORMS as FORMS

import_module("fambench.backends.cpu.forms")
if torch.cuda.device_count() and find_spec("triton"):
    import_module("fambench.backends.cuda.forms")
