"""Makes docs/screenshot.svg from the demo: python benchmarks/screenshot.py"""

import asyncio
import html
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from compact.demo import Demo, scratch_home  # noqa: E402
from tests.rigs.screen import screen  # noqa: E402

EIGHTHS = "▁▂▃▄▅▆▇█"
CELL_WIDTH_PIXELS, CELL_HEIGHT_PIXELS, BELOW_BASELINE_PIXELS = 12.2, 24.65, 6.15
TEXT = re.compile(r'<text class="(?P<class>[^"]+)" x="(?P<x>[\d.]+)" y="(?P<y>[\d.]+)"[^>]*>(?P<text>[^<]*)</text>')


async def photograph():
    async with screen((112, 34), is_demo=True) as shown:
        await shown.press("right")
        await shown.shows("4 ▼ auto consumed")
        await shown.until(lambda: shown.app.model.report.totals.calls >= 175)
        await shown.until(lambda: re.search(r"Would save -?\$", shown.text))
        return shown.app.export_screenshot(title="compact demo")


def as_rectangles(text):
    """Block characters fill their cell in a terminal, but not in a browser's fonts."""
    characters = html.unescape(text["text"])
    if characters.strip(f"{EIGHTHS}\xa0"):
        return text[0]
    left, bottom = float(text["x"]), float(text["y"]) + BELOW_BASELINE_PIXELS
    heights = [CELL_HEIGHT_PIXELS * (EIGHTHS.find(character) + 1) / 8 for character in characters]
    return "".join(
        f'<rect class="{text["class"]}" x="{left + column * CELL_WIDTH_PIXELS:.1f}" y="{bottom - height:.1f}" '
        f'width="{CELL_WIDTH_PIXELS}" height="{height:.1f}" shape-rendering="crispEdges"/>'
        for column, height in enumerate(heights)
        if height
    )


def for_a_readme(picture):
    """An image there loads no web font. Rich also takes a Chinese character for one cell wide."""
    picture = re.sub(r"@font-face \{.*?\}\s*", "", picture, flags=re.DOTALL)
    picture = re.sub(r' textLength="[\d.]+"(?=[^<]*[\u4e00-\u9fff])', "", picture)
    return TEXT.sub(as_rectangles, picture).replace("<text ", '<text xml:space="preserve" ')


with scratch_home(), Demo(step_seconds=0.5).playing():
    (ROOT / "docs" / "screenshot.svg").write_text(for_a_readme(asyncio.run(photograph())), "utf-8")
