"""Finds the tables in a parsed JSON document, by the shapes that tools give them."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from adesn.service.base.errors import Invalid, quoted
from adesn.service.base.limits import Limits
from adesn.service.datasets.reading.cells.spelling import kind
from adesn.service.datasets.reading.grid import check_size

Columns = dict[str, list[Any]]


def find_tables(node: Any, limits: Limits) -> Iterator[Columns]:
    """Every series that the document holds or, if it has none, its largest table."""
    if isinstance(node, dict) and node.get("status") == "error":
        raise Invalid(f"The file is the reply to a query that failed: {quoted(node.get('error'))}.")
    try:
        series = list(islice(_all_series(node), limits.columns + 1))
        check_size(0, len(series), limits)
        if not series:
            yield max(_tables(node, limits), key=lambda t: sum(map(len, t.values())), default={})
        for labels, columns in _named(series):
            length = len(next(iter(columns.values()), []))
            check_size(length, len(labels) + len(columns), limits)
            yield {name: [text] * length for name, text in labels.items()} | columns
    except (TypeError, KeyError, AttributeError, IndexError):
        raise Invalid("The JSON resembles a known export, but parts of it are missing.") from None


def _children(node: Any) -> list[Any]:
    """The containers within a node. Long lists are rows, and hold no tables."""
    if isinstance(node, list) and node and isinstance(node[0], dict):
        nested = any(isinstance(value, list) for value in node[0].values())
        return node if nested else []
    values = node.values() if isinstance(node, dict) else []
    return [value for value in values if isinstance(value, list | dict)]


def _all_series(node: Any) -> Iterator[tuple[dict[str, Any], Columns]]:
    if isinstance(node, dict) and (series := _series(node)):
        yield series
    else:
        for child in _children(node):
            yield from _all_series(child)


def _series(node: dict[str, Any]) -> tuple[dict[str, Any], Columns] | None:
    """The labels and columns of one series in a monitoring system's reply."""
    match node:
        case {"metric": dict(labels), "values": list(values), "timestamps": list(times)}:
            return labels, {"time": times, "value": values}  # VictoriaMetrics
        case {"metric": dict(labels), "values": list(points)}:  # Prometheus
            return labels, _transpose(points, ["time", "value"])
        case {"metric": dict(), "value": list()}:
            raise Invalid("The file holds one instant. Export a range with /api/v1/query_range.")
        case {"target": name, "datapoints": list(points)}:  # Graphite
            return {"__name__": name}, _transpose(points, ["value", "time"])
        case {"pointlist": list(points)}:  # Datadog
            labels = {"__name__": node.get("metric"), "scope": node.get("scope")}
            return labels, _transpose(points, ["time", "value"])
        case {"metric": str(name), "dps": dict(points)}:  # OpenTSDB
            columns = {"time": list(points), "value": list(points.values())}
            return {"__name__": name, **node.get("tags", {})}, columns
        case {"name": {"value": name}, "timeseries": [{"data": list(points)}]}:  # Azure Monitor
            keys = dict.fromkeys(key for point in points for key in point)
            return {"__name__": name}, {key: [point.get(key) for point in points] for key in keys}
        case {"Timestamps": list(times), "Values": list(values)}:  # CloudWatch
            return {"__name__": node.get("Label") or node["Id"]}, {"time": times, "value": values}
        case {"name": name, "columns": list(names), "values": list(rows)}:  # InfluxQL
            return {"__name__": name, **node.get("tags", {})}, _transpose(rows, names)
        case {"schema": {"fields": list(fields)}, "data": {"values": list(columns)}}:  # Grafana
            labels = (fields[-1].get("labels") if len(fields) == 2 else None) or {}
            return labels, {f["name"]: list(c) for f, c in zip(fields, columns, strict=False)}
    return None


def _named(series: list[tuple[dict[str, Any], Columns]]) -> list[tuple[dict[str, str], Columns]]:
    """Give each series one `series` label: its metric's name and the labels that differ."""
    keys = dict.fromkeys(key for labels, _ in series for key in labels if key != "__name__")
    varying = [key for key in keys if len({str(labels.get(key)) for labels, _ in series}) > 1]
    names = []
    for labels, _ in series:
        pairs = ",".join(f"{key}={labels[key]}" for key in varying if key in labels)
        names.append(f"{labels.get('__name__') or 'value'}" + (f"{{{pairs}}}" if pairs else ""))
    return [({"series": name[:200]}, each[1]) for name, each in zip(names, series, strict=True)]


def _tables(node: Any, limits: Limits) -> Iterator[Columns]:
    match node:
        case [dict(), *_]:
            yield _from_records(node, limits)
        case [list(first), *_]:
            check_size(len(node), len(first), limits)
            named = all(isinstance(cell, str) and kind(cell) == "text" for cell in first)
            yield _transpose(node[1:], first) if named else _transpose(node, [""] * len(first))
        case [_, *_]:
            yield {"value": node}
        case {"columns": list(names), "data": list(rows)}:  # pandas, orient="split"
            yield _index(node.get("index", [])) | _transpose(rows, names)
        case {"labels": list(names), "data": [list(), *_] as rows}:  # Netdata
            yield _transpose(rows, names)
        case dict() if node:
            yield from _from_mapping(node, limits)


def _from_mapping(node: dict[str, Any], limits: Limits) -> Iterator[Columns]:
    first = next(iter(node.values()))
    lists = {k: v for k, v in node.items() if isinstance(v, list) and not _holds_containers(v)}
    if _is_index(node):  # {time: value} or {time: {column: value}}
        rows = [row if isinstance(row, dict) else {"value": row} for row in node.values()]
        yield _index(list(node)) | _from_records(rows, limits)
    elif all(isinstance(column, dict) for column in node.values()) and _is_index(first):
        index = list(dict.fromkeys(key for column in node.values() for key in column))
        check_size(len(index), len(node), limits)
        yield _index(index) | {name: [c.get(key) for key in index] for name, c in node.items()}
    else:
        yield lists
        for key, child in node.items():
            if key not in lists:
                yield from _tables(child, limits)


def _holds_containers(values: list[Any]) -> bool:
    return not values or isinstance(values[0], list | dict)


def _is_index(node: dict[str, Any]) -> bool:
    keys = list(islice(node, 5))
    scalars = not any(isinstance(node[key], list) for key in keys)
    return bool(keys) and scalars and all(kind(key) in ("number", "date") for key in keys)


def _index(keys: list[Any]) -> Columns:
    """A pandas index is the time, unless it only counts the rows."""
    return {} if not keys or (str(keys[0]).isdigit() and len(str(keys[0])) < 9) else {"time": keys}


def _transpose(rows: list[Any], names: list[Any]) -> Columns:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(names):
            raise Invalid(f"Row {number} is {quoted(row)}, not a list of {len(names)} values.")
    titles = [str(name) or f"column_{i}" for i, name in enumerate(names, 1)]
    if len(set(titles)) < len(titles):
        raise Invalid("Two columns have the same name.")
    return {title: [row[i] for row in rows] for i, title in enumerate(titles)}


def _from_records(records: list[Any], limits: Limits, prefix: str = "") -> Columns:
    """Nested objects become columns like `cpu.user`."""
    names: dict[str, Any] = {}
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise Invalid(f"Row {number} has {quoted(record)} where other rows have an object.")
        names |= record
    check_size(len(records), len(names), limits)
    columns: Columns = {}
    for name in names:
        values = [record.get(name) for record in records]
        if dict in set(map(type, values)):
            inner = (
                "" if name in ("values", "fields", "tags") and not prefix else f"{prefix}{name}."
            )
            nested = _from_records([v or {} for v in values], limits, inner)
            columns |= {(f"{name}.{k}" if k in names else k): v for k, v in nested.items()}
        else:
            columns[prefix + name] = values
        check_size(len(records), len(columns), limits)
    return columns
