"""The kinds of cell. Each has a file with its planning, its work and its forecast."""

from fambench.measures.check import Checking
from fambench.measures.count import Counting
from fambench.measures.planner import Measure
from fambench.measures.profile import Profiling
from fambench.measures.time import Timing
from fambench.measures.train import Training

MEASURES: list[Measure] = [Checking(), Counting(), Timing(), Profiling(), Training()]
