"""Everything that decides how a data set is prepared."""

from dataclasses import dataclass

from fambench.data.listing import Listing
from fambench.data.user_prior import UserPrior
from fambench.records.data import Reading, Sides


@dataclass(frozen=True)
class Order:
    name: str
    listing: Listing
    reading: Reading
    # None is the task's default.
    size: Sides | None
    prior: UserPrior | None
    # The default for lung CT.
    lung_size: Sides | None = None
