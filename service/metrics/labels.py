"""Labels, spelled as Prometheus spells them whichever protocol brought them."""

import re
from collections.abc import Iterable, Mapping

NAME = "__name__"

Labels = dict[str, str]

# ASCII's punctuation becomes `_`. What is outside ASCII stays, or whole words would become one.
_NOT_IN_METRIC = re.compile(r"[^A-Za-z0-9_:\x80-\U0010ffff]|^(?=[0-9])|^$")
_NOT_IN_LABEL = re.compile(r"[^A-Za-z0-9_\x80-\U0010ffff]|^(?=[0-9])|^$")


def metric_name(text: str) -> str:
    return _NOT_IN_METRIC.sub("_", text)


def label_name(text: str) -> str:
    return text if text.isascii() and text.isidentifier() else _NOT_IN_LABEL.sub("_", text)


def ascii_name(name: str) -> str:
    """A label's name for Prometheus 2, in the escaping that Prometheus 3 calls `values`."""
    if name.isascii():
        return name
    doubled = name.replace("_", "__")
    return "U__" + "".join(each if each.isascii() else f"_{ord(each):x}_" for each in doubled)


def normalise(pairs: Iterable[tuple[str, str]]) -> Labels:
    """Valid names in order, and no empty values, since an empty label is an absent one."""
    labels: Labels = {}
    for name, value in sorted((label_name(name), value) for name, value in pairs if value):
        # `a.b` and `a_b` get one name, and series that differ in either must stay apart.
        labels[name] = f"{labels[name]};{value}" if name in labels else value
    if NAME in labels:
        labels[NAME] = metric_name(labels[NAME])
    return labels


def braced(labels: Mapping[str, str]) -> str:
    """`{a="b"}`, escaped for both PromQL and the text exposition format."""
    return "{" + ",".join(f"{name}={string(value)}" for name, value in labels.items()) + "}"


def string(value: str) -> str:
    return '"' + value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") + '"'
