"""A grammar that writes what a JSON Schema, or a list of tools, allows: no more and no less."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..data.examples import Example
from ..models.anchor_grammar import ROOT, Grammar, Label, Layer, Rule, is_slot, name_of
from ..models.anchor_values import NUMBER, Way
from ..models.programs import BARE, CALL, CALLS, JSON, LIST, NAMED, OBJECT, STRING
from ..models.programs import NUMBER as JSON_NUMBER
from ..models.validation import InputError

Schema = Mapping[str, Any]
BOUNDS = ("minimum", "maximum")
MAX_DEPTH = 20  # of references, which may go round in a circle


def with_schema(
    data: dict[str, Any], schema: Any, rows: Sequence[Example]
) -> tuple[dict[str, Any], list[list[str]]]:
    """The grammar's new data, and the enums as rows of a value list, so that none needs a pair."""
    if data["folding"]["notation"] not in (JSON, CALLS):
        raise InputError("A schema is for targets that are JSON, or calls with named arguments.")
    try:
        (builder := _Builder(Grammar(data), schema)).build()
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"The schema is no JSON Schema or list of tools ({error!r}).") from None
    grammar = Grammar(data := builder.grammar.to_data())
    for row in rows:
        if fault := grammar.fault(grammar.read(row.target_text)):
            raise InputError(f"{row.place or repr(row.source_text)} breaks the schema: {fault}")
    return data, builder.enums


class _Builder:
    def __init__(self, grammar: Grammar, schema: Any) -> None:
        self.grammar, self.schema = grammar, schema
        self.enums: list[list[str]] = []
        self.declared: dict[int, tuple] = {}
        self.is_json = grammar.folding.notation == JSON

    def build(self) -> None:
        root, schema = self.grammar.rules[ROOT], self.schema
        seen = [self.grammar.labels[child] for child in root.children]
        if not (like := next((label for label in seen if not is_slot(label)), None)):
            raise InputError("A schema is for targets that are calls or objects.")
        tools = schema.get("tools", schema.get("functions")) if isinstance(schema, dict) else schema
        if tools is None:
            calls = [call for option in self._options(schema) for call in self._calls(option, like)]
        else:
            tools = [tool.get("function", tool) for tool in tools]
            arguments = (tool.get("parameters", tool.get("input_schema")) or {} for tool in tools)
            calls = list(zip([_renamed(like, t["name"]) for t in tools], arguments, strict=True))
        root.children = [self._object(label, own, 0) for label, own in calls]

    def _calls(self, schema: Schema, like: Label) -> Iterator[tuple[Label, Schema]]:
        """The labels of a whole target's schema, each with the schema of its arguments."""
        if schema.get("type") == "array":
            for option in self._options(schema["items"]):
                yield from self._calls(option, like)
            return
        if like[0].kind == CALL:
            yield _renamed(like, schema.get("title", like[0].name)), schema
            return
        properties = dict(schema["properties"])
        tags = self._options(properties.pop(like[0].tag_key)) if like[0].tag else []
        arguments = properties[like[1].name] if like[1:] else {**schema, "properties": properties}
        for name in [name for tag in tags for name in _enum(tag) or ()] or [like[0].tag]:
            yield _renamed(like, name) if name else like, self._options(arguments)[0]

    def _options(self, schema: Schema, depth: int = 0) -> list[Schema]:
        """The alternatives of a schema, each with one type and no reference."""
        if depth > MAX_DEPTH:
            raise InputError("The schema refers to itself, which is not supported.")
        if reference := schema.get("$ref"):
            found = self.schema
            for part in reference.removeprefix("#").split("/")[1:]:
                found = found[part]
            return self._options(found, depth + 1)
        if isinstance(schema.get("type"), list):
            return [{**schema, "type": kind} for kind in schema["type"]]
        if len(schema.get("allOf", [None])) > 1:
            raise InputError("The schema has an allOf of several parts. Write them as one.")
        options = schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf")
        return (
            [o for own in options for o in self._options(own, depth + 1)] if options else [schema]
        )

    def _id(self, label: Label) -> int:
        if label not in self.grammar.label_ids:
            self.grammar.label_ids[label] = len(self.grammar.labels)
            self.grammar.labels.append(label)
            self.grammar.rules.append(Rule())
        return self.grammar.label_ids[label]

    def _declare(self, label: Label, children: list[int], limits: dict[str, Any]) -> Rule:
        index, rule = self._id(label), self.grammar.rules[self._id(label)]
        if self.declared.setdefault(index, (children, limits)) != (children, limits):
            raise InputError(f"The schema gives {name_of(label)!r} two different shapes.")
        rule.children, rule.limits = children, limits
        rule.kin, rule.once, rule.usual, rule.least, rule.most = [], [], [], 0, None
        return rule

    def _object(self, label: Label, schema: Schema, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise InputError("The schema refers to itself, which is not supported.")
        marks = [own[0].kind for own in self.grammar.labels if own[0].kind in NAMED]
        mark = ":" if label[-1].kind == OBJECT else next(iter(marks), "=")
        properties, children, limits = schema.get("properties", {}), [], dict[str, Any]()
        for key, own in properties.items():
            for option in self._options(own):
                children += self._value((Layer(mark, key),), key, option, limits, depth)
        rule = self._declare(label, children, limits)
        rule.required = [key for key in schema.get("required", ()) if key in properties]
        layers = [
            layer.tag_key or layer.name for layer in label if layer.tag or layer.kind in NAMED
        ]
        rule.order = list(dict.fromkeys([*rule.order, *layers, *properties]))
        return self._id(label)

    def _value(
        self, outer: Label, key: str, schema: Schema, limits: dict[str, Any], depth: int
    ) -> list[int]:
        """The labels of one argument, or with no `outer` of a list's items."""
        enum = _enum(schema)
        kind = schema.get("type") or ("object" if "properties" in schema else None)
        if kind == "object":
            return [self._object((*outer, Layer(OBJECT)), schema, depth + 1)]
        if kind == "array":
            label, inner = (*outer, Layer(LIST)), dict[str, Any]()
            options = self._options(schema.get("items", {}))
            items = [
                i for option in options for i in self._value((), key, option, inner, depth + 1)
            ]
            rule = self._declare(label, items, inner)
            rule.least, rule.most = schema.get("minItems", 0), schema.get("maxItems")
            return [self._id(label)]
        all_values: dict[str, list[Any]] = {"boolean": [True, False], "null": [None]}
        enum = enum or all_values.get(kind or "")
        if enum:
            return list({self._listed(outer, key, value, limits): None for value in enum})
        is_number = kind in ("number", "integer")
        index = self._slot(outer, key, JSON_NUMBER if is_number else STRING)
        rule, way = self.grammar.rules[index], Way(NUMBER) if is_number else Way()
        if not rule.ways:
            self.grammar.ways += [way] if way not in self.grammar.ways else []
            rule.ways = [self.grammar.ways.index(way)]
        if is_number:
            rule.pattern = NUMBER if self.is_json else rule.pattern
            limits[str(index)] = {"type": kind, **{b: schema[b] for b in BOUNDS if b in schema}}
        else:
            limits[str(index)] = {"type": "string"}
            rule.pattern = None if rule.pattern == NUMBER else rule.pattern
        return [index]

    def _slot(self, outer: Label, key: str, kind: str) -> int:
        """In calls a number is a bare word, and so is a string unless the targets quote theirs."""
        if not self.is_json:
            labels, name = self.grammar.labels, "" if outer else key
            is_quoted = (*outer, Layer(BARE, name)) not in labels and any(
                own[-1].kind == STRING for own in labels
            )
            kind = STRING if kind == STRING and is_quoted else BARE
        return self._id((*outer, Layer(kind, "" if outer else key)))

    def _listed(self, outer: Label, key: str, value: Any, limits: dict[str, Any]) -> int:
        grammar, is_literal = self.grammar, value is None or isinstance(value, bool)
        kind = BARE if is_literal else STRING if isinstance(value, str) else JSON_NUMBER
        text = str(value)
        if is_literal and (self.is_json or not {"True", "False", "None"} & set(grammar.values)):
            text = {"None": "null"}.get(text, text.lower())
        if text not in grammar.value_ids:
            grammar.value_ids[text] = len(grammar.values)
            grammar.values.append(text)
        rule = grammar.rules[index := self._slot(outer, key, kind)]
        rule.values = sorted({*rule.values, grammar.value_ids[text]})
        if "type" not in (limit := limits.setdefault(str(index), {})):  # or any value will do
            limit.setdefault("enum", []).append(text)
        if kind == STRING and (row := [key, text.replace("_", " "), text]) not in self.enums:
            self.enums.append(row)
        return index


def _enum(schema: Schema) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _renamed(label: Label, name: str) -> Label:
    """The label of another tool, written as this one is."""
    first = label[0]
    if not (first.tag or first.kind == CALL):
        raise InputError("The targets name no tool, so the schema must be a JSON Schema of them.")
    return first._replace(tag=name) if first.tag else first._replace(name=name), *label[1:]
