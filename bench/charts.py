"""The documentation's charts, as SVG. `charts.py RATIOS SVG` draws what peers.py and untyped.py recorded."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.sax.saxutils import escape

INK, ACCENT, MUTED = "#17212b", "#0e6f8e", "#aab6c0"


def label(x: float, y: float, text: object, anchor: str = "start", fill: str = INK) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{fill}">{escape(str(text))}</text>'


def box(x: float, y: float, width: float, height: float, fill: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" rx="2" fill="{fill}"/>'


def save(path: Path, title: str, size: tuple[int, int], parts: list[str]) -> None:
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size[0]} {size[1]}" width="{size[0]}" font-family="sans-serif" font-size="13">'
    heading = f'<g font-weight="bold">{label(16, 26, title)}</g>'
    path.write_text("\n".join([head, box(0, 0, *size, "#fff"), heading, *parts, "</svg>\n"]))


def record(path: Path, heading: str, ratios: Mapping[str, float]) -> None:
    sections = json.loads(path.read_text() or "{}") if path.exists() else {}
    path.write_text(json.dumps(sections | {heading: ratios}))


def speedups(path: Path, title: str, sections: Mapping[str, Mapping[str, float]]) -> None:
    """A bar for each ratio, against a line at 1."""
    scale, parts, bottom = 440 / max(max(1, *ratios.values()) for ratios in sections.values()), [], 46
    for heading, ratios in sections.items():
        parts.append(f'<g font-style="italic">{label(16, bottom + 13, heading)}</g>')
        bottom += 24
        for name, ratio in ratios.items():
            parts += [label(230, bottom + 13, name, "end"), box(240, bottom, ratio * scale, 17, ACCENT)]
            parts.append(label(246 + max(ratio, 1) * scale, bottom + 13, f"{ratio:.1f}x"))
            bottom += 24
    parts += [
        box(240 + scale, 40, 2, bottom - 38, MUTED),
        label(240 + scale, bottom + 18, "the fastest peer", "middle"),
    ]
    save(path, title, (740, bottom + 32), parts)


def heat_map(
    path: Path, title: str, columns: Sequence[object], rows: Mapping[str, Sequence[float]], below: str
) -> None:
    """Darker is more."""
    most, parts, bottom = max(map(max, rows.values())), [], 44 + 36 * len(rows)
    for row, (name, values) in enumerate(rows.items()):
        parts.append(label(150, 66 + 36 * row, name, "end"))
        for column, value in enumerate(values):
            x, y, lightness = 160 + 62 * column, 44 + 36 * row, 98 - 70 * value / most
            parts.append(box(x, y, 60, 34, f"hsl(195,70%,{lightness:.0f}%)"))
            parts.append(label(x + 30, y + 22, f"{value:.0f}", "middle", "#fff" if lightness < 50 else INK))
    parts += [label(190 + 62 * column, bottom + 16, name, "middle") for column, name in enumerate(columns)]
    parts.append(label(160 + 31 * len(columns), bottom + 36, below, "middle"))
    save(path, title, (180 + 62 * len(columns), bottom + 48), parts)


if __name__ == "__main__":
    recorded, chart = map(Path, sys.argv[1:])
    peers = "DuckDB, Polars, ClickHouse, Daft and Databend"
    speedups(chart, f"firn's speed over the fastest of {peers}, on two cores", json.loads(recorded.read_text()))
