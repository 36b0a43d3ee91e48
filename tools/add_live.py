"""Copy build/live into a built site, and load it on each page that has a <div class="live">."""

import argparse
import os
import re
import shutil
from pathlib import Path

BUILT = Path(__file__).parent.parent / "build/live"
TAGS = """\
<link rel="stylesheet" href="{root}/live/live.css">
<script type="module" src="{root}/live/main.js"></script>
"""
NO_SCRIPT = (
    '<noscript><img class="img-fluid" src="{root}/looking.gif" '
    'alt="A model glances at a cluttered scene, looks at a small cat, and names it."></noscript>'
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("site", type=Path, help="the folder that Quarto wrote")
site = parser.parse_args().site
if not (site / "index.html").exists():
    parser.error(f"{site} is not a built site: it has no index.html")
if not (BUILT / "index.json").exists():
    parser.error("there is nothing to add: run tools/build_live.py first")

shutil.copytree(BUILT, site / "live", dirs_exist_ok=True)
for page in site.rglob("*.html"):
    text, root = page.read_text("utf-8"), Path(os.path.relpath(site, page.parent)).as_posix()
    if '<div class="live"' in text and TAGS.format(root=root) not in text:
        empty = r'(<div class="live"[^>]*>)\s*(</div>)'
        text = re.sub(empty, rf"\1{NO_SCRIPT.format(root=root)}\2", text)
        page.write_text(text.replace("</head>", TAGS.format(root=root) + "</head>", 1), "utf-8")
