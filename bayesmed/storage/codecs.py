"""Composable converters between Python objects and JSON."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from types import SimpleNamespace
from typing import Any, cast


@dataclass(frozen=True)
class Codec:
    """Converts one type to JSON and back."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


class RecordCodec[RecordT]:
    """Converts a dataclass to a JSON object and back.

    Parameters
    ----------
    record_type : type
    map_fields : callable
        Takes a record and returns ``{key: (record.attribute, codec)}``. Attribute access, unlike a
        name in a string, is checked by mypy and updated by refactoring tools.

    Attributes
    ----------
    fields : list of (key, attribute name, codec)
    """

    def __init__(
        self,
        record_type: type[RecordT],
        map_fields: Callable[[RecordT], Mapping[str, tuple[Any, "Codec | RecordCodec[Any]"]]],
    ) -> None:
        self.record_type, self._map = record_type, map_fields
        # Each attribute of this stub is its name, so `map_fields` returns names instead of values.
        stub = SimpleNamespace(**{f.name: f.name for f in fields(cast(Any, record_type))})
        self.fields = [(key, *entry) for key, entry in map_fields(cast(RecordT, stub)).items()]

    def encode(self, record: RecordT) -> dict[str, Any]:
        return {key: codec.encode(value) for key, (value, codec) in self._map(record).items()}

    def decode(self, stored: Mapping[str, Any]) -> RecordT:
        """Invert ``encode``. A field that an older file lacks takes its default."""
        return self.record_type(
            **{name: codec.decode(stored[key]) for key, name, codec in self.fields if key in stored}
        )


def make_tuple_codec(item_codec: Codec | RecordCodec[Any]) -> Codec:
    """Store a tuple as a JSON array."""
    return Codec(
        lambda values: [item_codec.encode(value) for value in values],
        lambda stored: tuple(item_codec.decode(value) for value in stored),
    )


def make_dict_codec(item_codec: Codec | RecordCodec[Any]) -> Codec:
    """Store a dict with string keys as a JSON object."""
    return Codec(
        lambda values: {key: item_codec.encode(value) for key, value in values.items()},
        lambda stored: {key: item_codec.decode(value) for key, value in stored.items()},
    )
