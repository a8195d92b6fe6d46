"""Run the demo or the tests from a clone, with nothing installed but Python 3.11 or later.

    python3 scripts/run.py demo [ARGUMENT...]    as `convstore demo`
    python3 scripts/run.py test [ARGUMENT...]    as `pytest -n auto`

What they need is installed in the clone's .venv the first time, and again when pyproject.toml changes.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

MINIMUM_PYTHON = (3, 11)
ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")


def main(arguments: "list[str]") -> int:  # quoted, so that an old Python gets as far as the message below
    if sys.version_info < MINIMUM_PYTHON:
        sys.exit(f"convstore needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    command, *rest = arguments or [""]
    if command not in ("demo", "test"):
        print(__doc__, file=sys.stderr)
        return 0 if command in ("-h", "--help") else 2
    install(command)
    # As in an activated environment, so that tests find the `convstore` command.
    environment = {**os.environ, "PATH": os.pathsep.join([str(PROGRAMS), *os.get_exec_path()])}
    # Packages are installed uncompiled, so without a bytecode cache every process would compile its imports anew.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    if command == "demo":
        return subprocess.call([PROGRAMS / "convstore", "demo", *rest], env=environment)
    return subprocess.call([PYTHON, "-m", "pytest", "-n", "auto", *rest], cwd=ROOT, env=environment)


def install(command: str) -> None:
    # The path counts too: an editable install points at the place where it was made.
    wanted = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / f"installed-for-{command}"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing what the {command} command needs in {VENV} ...", file=sys.stderr, flush=True)
    if not has_pip() and subprocess.call([sys.executable, "-m", "venv", VENV]):
        sys.exit(f"Could not make {VENV}. Remove it if it exists; on Debian or Ubuntu, install python3-venv.")
    # Compiling every module of every package takes longer than all the rest, and few are ever imported.
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    if subprocess.call([*pip, "--editable", ".[test]" if command == "test" else "."], cwd=ROOT):
        sys.exit("The installation failed: see pip's message above.")
    stamp.write_text(wanted)
    # The tests' packages include the demo's.
    (VENV / "installed-for-demo").write_text(wanted)


def has_pip() -> bool:
    return PYTHON.exists() and subprocess.run([PYTHON, "-m", "pip", "--version"], capture_output=True).returncode == 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
