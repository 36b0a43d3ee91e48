"""Fail unless saccade_nb/ is exactly what the notebooks export. Changes nothing."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def modules(root: Path) -> dict[Path, str]:
    return {p.relative_to(root): p.read_text("utf-8") for p in root.glob("saccade_nb/**/*.py")}


def main() -> int:
    here = modules(Path())
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree("nbs", Path(scratch, "nbs"))
        shutil.copy("pyproject.toml", scratch)
        for path in here:
            if path.name in ("__init__.py", "__main__.py"):  # the only files written by hand
                (scratch / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, scratch / path)
        subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=scratch, check=True)
        exported = modules(Path(scratch))
    stale = sorted(path for path in here | exported if here.get(path) != exported.get(path))
    for path in stale:
        print(f"{path} is not what the notebooks export: run make export, or delete it")
    print(f"export check: {len(stale)} of {len(here)} modules differ")
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())
