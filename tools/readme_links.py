"""README.md is rendered from nbs/index.ipynb, so point its links back into nbs/."""

import re
from pathlib import Path

readme = Path("README.md")
text = re.sub(r"\]\((?!https?:|#|nbs/)(?:\./)?", "](nbs/", readme.read_text("utf-8"))
readme.write_text(re.sub(r"\n{3,}", "\n\n", text), "utf-8")
