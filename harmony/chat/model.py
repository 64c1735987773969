"""What callers use of pydantic's `BaseModel`, from the standard library alone."""

import copy
import json
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from harmony.chat.validation import Converter, Invalid, converter_for
from harmony.limits import schema_too_deep
from harmony.nesting import load_json

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform
else:

    def dataclass_transform(**_options):
        return lambda cls: cls


T = TypeVar("T")
_REQUIRED: Any = object()
_set_attribute = object.__setattr__


class _Field(NamedTuple):
    convert: Converter
    default: Any

    def fresh_default(self) -> Any:
        return self.default.make() if type(self.default) is _Factory else self.default


class _Factory(NamedTuple):
    make: Callable[[], Any]


def made_by(factory: Callable[[], T]) -> T:
    """A default that is made anew for each instance."""
    marker: Any = _Factory(factory)
    return marker  # type: ignore[no-any-return]


@dataclass_transform(kw_only_default=True)
class Model:
    """Annotated class attributes become checked, keyword-only fields."""

    __slots__ = ("__dict__", "__weakref__", "model_fields_set")

    model_fields: ClassVar[dict[str, _Field]] = {}
    # Fields that the reference lacks stay out of dumps until they are used.
    _hidden_when_none: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls.model_fields = dict(cls.model_fields)
        for name, annotation in cls.__annotations__.items():
            if not name.startswith("_") and "ClassVar" not in str(annotation):
                default = cls.__dict__.get(name, _REQUIRED)
                if isinstance(default, list | dict | set):
                    default = _Factory(default.copy)
                cls.model_fields[name] = _Field(converter_for(annotation), default)

    def __init__(self, /, **values: Any) -> None:
        try:
            self._fill(values)
        except Invalid as invalid:
            raise invalid.for_caller(type(self).__name__) from None

    def _fill(self, values: Mapping[str, Any]) -> None:
        state = self.__dict__
        for name, field in self.model_fields.items():
            if name in values:
                try:
                    state[name] = field.convert(values[name])
                except Invalid as invalid:
                    raise invalid.inside(name) from None
            elif field.default is _REQUIRED:
                raise Invalid("missing", "given", values).inside(name)
            else:
                state[name] = field.fresh_default()
        object.__setattr__(self, "model_fields_set", state.keys() & values.keys())

    @classmethod
    def _coerce(cls, value: Any) -> "Self":
        if isinstance(value, cls):
            return value
        if not isinstance(value, Mapping):
            expected = f"a valid dictionary or instance of {cls.__name__}"
            raise Invalid("model_type", expected, value, class_name=cls.__name__)
        return cls._from_mapping(value)

    @classmethod
    def _from_mapping(cls, values: Mapping[str, Any]) -> "Self":
        instance = cls.__new__(cls)
        instance._fill(values)
        return instance

    @classmethod
    def model_validate(cls, obj: Any, **_options: Any) -> "Self":
        try:
            return cls._coerce(obj)
        except Invalid as invalid:
            raise invalid.for_caller(cls.__name__) from None

    @classmethod
    def model_validate_json(cls, json_data: str | bytes | bytearray, **_options: Any) -> "Self":
        try:
            data = load_json(json_data)
        except ValueError as error:
            invalid = Invalid("json_invalid", f"valid JSON ({error})", json_data, error=str(error))
            raise invalid.for_caller(cls.__name__) from None
        return cls.model_validate(data)

    @classmethod
    def model_construct(cls, **values: Any) -> "Self":
        """Build an instance from values that are known to be right, without checks."""
        instance = cls.__new__(cls)
        state = instance.__dict__
        for name, field in cls.model_fields.items():
            if name in values:
                state[name] = values[name]
            elif field.default is not _REQUIRED:
                state[name] = field.fresh_default()
        _set_attribute(instance, "model_fields_set", set(values))
        return instance

    @classmethod
    def _with_state(cls, state: dict[str, Any]) -> "Self":
        """The quickest way to an instance: `state` has every field, and becomes its own."""
        instance = object.__new__(cls)
        _set_attribute(instance, "__dict__", state)
        _set_attribute(instance, "model_fields_set", set(state))
        return instance

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> "Self":
        twin = copy.deepcopy(self) if deep else copy.copy(self)
        for name, value in (update or {}).items():
            setattr(twin, name, value)
        return twin

    def model_dump(
        self,
        *,
        mode: str = "python",
        include: Any = None,
        exclude: Any = None,
        exclude_none: bool = False,
        exclude_unset: bool = False,
        exclude_defaults: bool = False,
        **_options: Any,
    ) -> dict[str, Any]:
        dumper = _Dumper(mode == "json", exclude_none, exclude_unset, exclude_defaults)
        try:
            dumped: dict[str, Any] = _select(dumper.fields(self), include, exclude)
        except RecursionError:
            raise schema_too_deep() from None  # Only a schema can nest without end.
        return dumped

    def model_dump_json(self, *, indent: int | None = None, **options: Any) -> str:
        separators = (",", ":") if indent is None else None
        dumped = self.model_dump(**{**options, "mode": "json"})
        return json.dumps(dumped, indent=indent, separators=separators, ensure_ascii=False)

    def _tag(self) -> dict[str, str]:
        """What a dump needs, beyond the fields, to tell this class from its siblings."""
        return {}

    def _items(self) -> Iterator[tuple[str, Any]]:
        for name in self.model_fields:
            value = getattr(self, name)
            if value is not None or name not in self._hidden_when_none:
                yield name, value

    def __iter__(self) -> Iterator[Any]:
        return self._items()

    if not TYPE_CHECKING:  # A visible __setattr__ would stop type checkers from seeing typos.

        def __setattr__(self, name, value):
            if name in self.model_fields:
                self.model_fields_set.add(name)
            elif not name.startswith("_") and not hasattr(type(self), name):
                raise ValueError(f'"{type(self).__name__}" object has no field "{name}"')
            object.__setattr__(self, name, value)

    else:

        @property
        def model_fields_set(self) -> set[str]:
            return set()

    def __getstate__(self) -> tuple[dict[str, Any], set[str]]:
        return self.__dict__, self.model_fields_set

    def __setstate__(self, state: tuple[dict[str, Any], set[str]]) -> None:
        self.__dict__.update(state[0])
        object.__setattr__(self, "model_fields_set", set(state[1]))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model):
            return NotImplemented
        return type(self) is type(other) and self.__dict__ == other.__dict__

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._items())})"

    def __str__(self) -> str:
        return " ".join(f"{name}={value!r}" for name, value in self._items())

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> Any:
        from harmony.chat.pydantic_support import core_schema_for

        return core_schema_for(cls)

    @property
    def __pydantic_serializer__(self) -> Any:
        """Lets pydantic dump an instance that sits in a field typed `Any` or `dict`."""
        from harmony.chat.pydantic_support import serializer_for

        return serializer_for(Model)


class _Dumper(NamedTuple):
    as_json: bool
    exclude_none: bool
    exclude_unset: bool
    exclude_defaults: bool

    def fields(self, model: Model) -> dict[str, Any]:
        return {
            name: self.value(value)
            for name, value in model._items()
            if not (self.exclude_none and value is None)
            and not (self.exclude_unset and name not in model.model_fields_set)
            and not (self.exclude_defaults and value == model.model_fields[name].fresh_default())
        }

    def value(self, value: Any) -> Any:
        if isinstance(value, Model):
            return {**value._tag(), **self.fields(value)}
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list) or (self.as_json and isinstance(value, tuple)):
            return [self.value(item) for item in value]
        return value.value if self.as_json and isinstance(value, Enum) else value


def _select(data: Any, include: Any, exclude: Any) -> Any:
    """Apply pydantic's `include` and `exclude`: sets of keys, or dicts that reach deeper."""
    if (include is None and exclude is None) or not isinstance(data, dict | list):
        return data
    kept = {}
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        included = _rule(include, key)
        excluded = _rule(exclude, key)
        if excluded is not True and (include is None or included is not None):
            kept[key] = _select(value, None if included is True else included, excluded)
    return kept if isinstance(data, dict) else list(kept.values())


def _rule(rules: Any, key: str | int) -> Any:
    if isinstance(rules, Mapping):
        rule = rules.get(key, rules.get("__all__"))
        return True if rule is ... else rule or None
    return True if rules is not None and key in rules else None
