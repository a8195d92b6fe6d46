"""Runs each page's examples in order, in an empty folder, against the fake provider.

A page's `python` blocks are one program. Its `sh` blocks are one script, run afterwards. Other blocks are only shown.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def named(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:python|sh)")], ids=named)
def test_the_examples_run(page, tmp_path):
    from tests.fake_provider import FakeProvider, Reply

    with FakeProvider(lambda request, n: Reply("Your refund is on its way.")) as provider:
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "ANTHROPIC_BASE_URL": provider.url,
            "ANTHROPIC_API_KEY": "fake",
            "OPENAI_BASE_URL": f"{provider.url}/v1",
            "OPENAI_API_KEY": "fake",
        }
        for language, command in (("python", [sys.executable]), ("sh", ["bash", "-eo", "pipefail"])):
            if found := blocks(page, language):
                (tmp_path / "example").write_text("\n".join(found), encoding="utf-8")
                run = subprocess.run(
                    [*command, "example"], cwd=tmp_path, env=environment, capture_output=True, text=True
                )
                assert run.returncode == 0, run.stdout[-2000:] + run.stderr[-4000:]
        assert not provider.refusals


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
