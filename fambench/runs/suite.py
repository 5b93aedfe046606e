"""Reading a suite from TOML, and merging it with options and defaults."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from fambench.errors import InputError, unknown_name
from fambench.records.suite import NetworkRecipe, Suite

SHIPPED = ("smoke", "quick", "standard", "paper")
MAX_SUITE_BYTES = 2**20
# What other tools call some of our keys.
USUAL_NAMES = {"lr": "learning_rate", "batch_size": "batch", "optimiser": "optimizer"}
Settings = dict[str, Any]


# Shipped suites say more in their own [gpu] tables.
ON_ANY_GPU = {"time": {"precisions": ["float32", "bfloat16"], "cuda_graph": "both"}}


@dataclass(frozen=True)
class Request:
    """A suite's settings in layers, since the device and the data add defaults between them."""

    origin: str
    shipped: Settings
    # The user's file, then their options.
    own: tuple[Settings, ...] = ()
    added_blocks: tuple[Any, ...] = ()

    def plus(self, *layers: Settings, blocks: Iterable[Any] = ()) -> "Request":
        return replace(self, own=(*self.own, *layers), added_blocks=(*self.added_blocks, *blocks))

    def sets(self, table: str, key: str) -> bool:
        return any(key in layer.get(table, {}) for layer in self.own)

    def resolved(self, on_gpu: bool = False, from_data: Settings | None = None) -> Suite:
        settings = ON_ANY_GPU if on_gpu else {}
        for layer in (self.shipped, from_data or {}, *self.own):
            common = {key: value for key, value in layer.items() if key != "gpu"}
            for_gpu = layer.get("gpu", {})
            if not isinstance(for_gpu, dict):
                raise InputError(f"In {self.origin}, gpu must be a table, as in [gpu.train].")
            settings = with_overrides(with_overrides(settings, common), for_gpu if on_gpu else {})
        suite = validated(settings, self.origin)
        return suite.model_copy(update={"blocks": [*suite.blocks, *self.added_blocks]})


def load_suite(suite: str | Path, overrides: Settings | None = None) -> Suite:
    return read_request(suite).plus(overrides or {}).resolved()


def read_request(suite: str | Path) -> Request:
    """A user's suite starts from the shipped one that `extends` names: `quick` by default."""
    if str(suite).lower() in SHIPPED:
        name = str(suite).lower()
        text = files("fambench.suites").joinpath(f"{name}.toml").read_text(encoding="utf-8")
        return Request(name, tomllib.loads(text) | {"name": name})
    path = Path(suite).expanduser()
    if not path.is_file():
        if path.suffix:
            raise InputError(f"There is no suite file '{suite}'.")
        raise unknown_name("suite", str(suite), SHIPPED)
    if path.stat().st_size > MAX_SUITE_BYTES:
        raise InputError(f"{suite} is over the limit of 1 MB for a suite. Is it the right file?")
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{suite} is not valid TOML in UTF-8: {error}.") from error
    base = str(settings.pop("extends", "quick"))
    if base.lower() not in SHIPPED:
        raise unknown_name("suite to extend", base, SHIPPED)
    own = {"name": path.stem} | _anchored(settings, path.parent)
    return Request(path.name, read_request(base).shipped, (own,))


def _anchored(settings: Settings, folder: Path) -> Settings:
    """Paths in a suite are relative to its file."""

    def anchor(spec: Any) -> Any:
        if isinstance(spec, dict) and "spec" in spec:
            return spec | {"spec": anchor(spec["spec"])}
        is_file = isinstance(spec, str) and ".py:" in spec.partition(",")[0].lower()
        return str(folder / Path(spec).expanduser()) if is_file else spec

    for key in ("blocks", "networks"):
        if isinstance(settings.get(key), list):
            settings[key] = [anchor(spec) for spec in settings[key]]
    data, train = (
        t if isinstance(t := settings.get(name), dict) else {} for name in ("data", "train")
    )
    for key in ("path", "test_path"):
        if isinstance(data.get(key), str):
            data[key] = str(folder / Path(data[key]).expanduser())
    for table, key in ((data, "prior"), (train, "loss")):
        if key in table:
            table[key] = anchor(table[key])
    if isinstance(settings.get("gpu"), dict):
        _anchored(settings["gpu"], folder)
    return settings


def with_overrides(base: Settings, top: Settings) -> Settings:
    """A setting also displaces the inherited ones that would otherwise overrule it."""
    inherited = dict(base)
    if "steps" in top:
        inherited.pop("epochs", None)
    if "per_network" in base:
        displaced = {*top, "steps"} if "epochs" in top else set(top)
        inherited["per_network"] = {
            network: {key: value for key, value in own.items() if key not in displaced}
            for network, own in base["per_network"].items()
        }
    for key in top:
        inherited.pop(f"cpu_{key}", None)
    if "networks" in top and "train" in base:
        inherited["train"] = {k: v for k, v in base["train"].items() if k != "networks"}
    for key, value in top.items():
        both_tables = isinstance(value, dict) and isinstance(inherited.get(key), dict)
        inherited[key] = with_overrides(inherited[key], value) if both_tables else value
    return inherited


def validated(settings: Settings, origin: str) -> Suite:
    try:
        return Suite.model_validate(settings)
    except ValidationError as invalid:
        error = invalid.errors()[0]
    # A union adds the name of its member that was tried, such as `literal['auto']`.
    *table, last = (part for part in error["loc"] if isinstance(part, str) and "[" not in part)
    place = ".".join([*table, last])
    if error["type"] == "extra_forbidden":
        homes = [name for name, model in _tables().items() if last in model.model_fields]
        if homes and (home := homes[0]) != ".".join(table):
            right = f"in [{home}]" if home else "at the top, above the first table"
            raise InputError(f"In {origin}, '{place}' belongs {right}.")
        model = _tables().get(".".join(table), NetworkRecipe)
        meant = ".".join([*table, USUAL_NAMES.get(last, last)])
        if meant != place:
            raise InputError(f"In {origin}: Unknown key '{place}'. Did you mean '{meant}'?")
        raise InputError(f"In {origin}: {unknown_name('key', place, _dotted(table, model))}")
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        raise unknown_name(f"value of {place}:", str(error["input"]), choices)
    message = error["msg"].removeprefix("Value error, ")
    raise InputError(f"{place} = {error['input']!r} is wrong: {message[0].lower()}{message[1:]}.")


def _dotted(table: list[str], model: type[BaseModel]) -> list[str]:
    return [".".join([*table, name]) for name in model.model_fields]


def _tables(model: type[BaseModel] = Suite, path: str = "") -> dict[str, type[BaseModel]]:
    tables = {path: model}
    for name, field in model.model_fields.items():
        inner = field.annotation
        if isinstance(inner, type) and not get_args(inner) and issubclass(inner, BaseModel):
            tables |= _tables(inner, f"{path}.{name}".lstrip("."))
    return tables
