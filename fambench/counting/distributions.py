"""Which installed distribution a module really came from."""

import hashlib
from base64 import urlsafe_b64encode
from functools import cache
from importlib.metadata import Distribution, distributions
from pathlib import Path


@cache
def distribution_of(file: str, names: tuple[str, ...]) -> Distribution | None:
    """Of the distributions with these names, the one that wrote `file`.

    Two can claim one file, as thop and ultralytics-thop do. The later install then overwrote the
    earlier one, and only its recorded checksum matches.
    """
    installed = [each for name in names for each in distributions(name=name)]
    if len(names) == 1:
        return next(iter(installed), None)
    return next((each for each in installed if _wrote(each, Path(file))), None)


def _wrote(distribution: Distribution, file: Path) -> bool:
    for recorded in distribution.files or ():
        if recorded.hash and Path(recorded.locate()) == file:
            digest = hashlib.new(recorded.hash.mode, file.read_bytes()).digest()
            return urlsafe_b64encode(digest).rstrip(b"=").decode() == recorded.hash.value
    return False
