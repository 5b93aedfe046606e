"""What the specs of blocks and of networks have in common."""

import inspect
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, ClassVar, Self
from weakref import WeakKeyDictionary

from fambench.errors import InputError, shareable_text, unknown_name
from fambench.loading import sources
from fambench.loading.fingerprint import object_version
from fambench.loading.sources import Factory
from fambench.loading.syntax import display_name, split_spec
from fambench.records.keys import key_of

if TYPE_CHECKING:
    from fambench.loading.behaviour import Probe

_loaded: "WeakKeyDictionary[Spec, Factory]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Spec:
    """A display name, where the code comes from, and the options that it is called with."""

    name: str
    source: str | Factory
    options: dict[str, Any] = field(default_factory=dict)

    kind: ClassVar[str]
    built_in: ClassVar[dict[str, str]]

    @classmethod
    def parse(cls, spec: "str | Factory | dict[str, Any] | Self") -> Self:
        """From `SOURCE[,option=value]...`, a factory, or a table with `spec` and options."""
        if isinstance(spec, cls):
            return spec
        table: dict[str, Any] = dict(spec) if isinstance(spec, dict) else {"spec": spec}
        source = table.pop("spec", None)
        options = table.pop("options", {}) | table
        if isinstance(source, str):
            text, written = split_spec(source)
            source, options = cls.resolve(text), written | options
        elif hasattr(type(source), "state_dict"):
            raise InputError(
                f"Give the class {type(source).__name__} or a function that builds it, not an "
                f"instance: each {cls.kind} is built afresh wherever it runs."
            )
        elif not callable(source):
            raise InputError(
                f"Each {cls.kind} must be a name, a class, a function that builds it, or a table "
                f"with `spec`, not {type(source).__name__}."
            )
        given = options.pop("name", None)
        return cls(display_name(given, *cls.naming(source, options)), source, options)

    @classmethod
    def naming(cls, source: str | Factory, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """The stem of the default name, and the options that follow it."""
        is_short = isinstance(source, str) and (":" not in source or source.startswith("timm:"))
        return str(source) if is_short else sources.name_of(source), shareable_options(options)

    @classmethod
    def resolve(cls, text: str) -> str:
        if ":" in text:
            return sources.absolute(text)
        if text.lower().endswith(".py"):
            raise InputError(f"Name the class or function in the file too, as in {text}:Name.")
        names = {_plain(name): name for name in reversed(cls.known_names())}
        found = names.get(_plain(text)) or names.get(_plain(text).removesuffix("net"))
        if not found:
            raise unknown_name(cls.kind, text, cls.known_names())
        return found

    @classmethod
    def known_names(cls) -> list[str]:
        return list(cls.built_in)

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.source, str) and self.source in self.built_in

    @property
    def factory(self) -> Factory:
        if not isinstance(self.source, str):
            return self.source
        if self not in _loaded:  # once, so that an edit cannot slip in between two builds
            _loaded[self] = self.load(self.built_in.get(self.source, self.source))
        return _loaded[self]

    def load(self, source: str) -> Factory:
        return sources.load(source)

    @cached_property
    def fingerprint(self) -> str:
        """Covers the code and the options. Moving the file or renaming the row changes nothing."""
        factory, file = self.factory, sources.file_of(self.source)
        code = sources.version_of(file) if file else self.is_built_in or object_version(factory)
        options = object_version(sorted(self.options.items()))
        return key_of(sources.name_of(self.source), code, options)

    @cached_property
    def version(self) -> str:
        """Also covers what it is when built, since sources cannot show every edit."""
        from fambench.loading.behaviour import behaviour_of, structure_of

        if self.is_built_in:
            return self.fingerprint
        # A structure that differs from build to build would look like an edit during the run.
        if (structure := structure_of(self.probes())) == structure_of(self.probes()):
            vars(self)["structure"] = structure
        return key_of(self.fingerprint, behaviour_of(self.probes()))

    def probes(self) -> "list[Probe]":
        """Ways to build it, each with inputs to call it on."""
        return []

    def require_unchanged(self) -> None:
        """Loads the code. The cached fingerprint travels to the workers with the spec."""
        from fambench.loading.behaviour import structure_of

        self.parameters()
        is_edited = isinstance(self.source, str) and replace(self).fingerprint != self.fingerprint
        planned = vars(self).get("structure")
        if is_edited or (planned and planned != structure_of(self.probes())):
            raise InputError(
                f"{sources.shareable(self.source)} was edited during the run. Run it again."
            )

    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.factory).parameters)

    def require_known_options(self) -> None:
        parameters = self.parameters()
        for option, value in self.options.items():
            default = parameters[option].default if option in parameters else None
            if (
                self.is_built_in
                and isinstance(value, tuple | list)
                and isinstance(default, int | float)
            ):
                raise InputError(
                    f"{option} takes one value. To sweep it, give the spec once for each."
                )
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            for option in self.options.keys() - parameters.keys():
                raise unknown_name(f"option of {self.name}:", option, [*parameters, "name"])


def _plain(name: str) -> str:
    """So that the paper's spellings, such as "DeepLabV3+", are found."""
    return "".join(filter(str.isalnum, name.lower().replace("+", "plus")))


def shareable_options(options: dict[str, Any]) -> dict[str, Any]:
    """Values as JSON can hold them, with no memory address or folder."""

    def plain(value: Any) -> Any:
        if isinstance(value, str | PurePath):
            return shareable_text(str(value).rstrip("/") or "/")
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return getattr(value, "__name__", type(value).__name__)

    return {key: plain(value) for key, value in options.items()}
