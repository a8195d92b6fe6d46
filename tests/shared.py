"""Optional material kept beside the clone: real transcripts and an independent check of requests."""

import functools
import importlib.util
import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
IN_CI = os.environ.get("CI", "").lower() == "true"
# Another project's folder could have the same common name.
HAS_SHARED = (SHARED / "check_prompt.py").is_file()

_ABSENT = "needs the shared/ folder beside the clone"

needs_shared = pytest.mark.skipif(not HAS_SHARED and not IN_CI, reason=_ABSENT)


def unavailable(reason):
    """Skip the calling test, except in CI, where a skip would hide that it never ran."""
    __tracebackhide__ = True
    if IN_CI:
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def problems(format, request):
    """What the provider of `format` would refuse in `request`; empty when it is well formed."""
    return _checker().problems(format, request)


def signature(request):
    """The signature that binds a thinking block to the Anthropic `request` it answers."""
    return _checker().signature(request)


@functools.cache
def _checker():
    if not HAS_SHARED:
        unavailable(_ABSENT)
    spec = importlib.util.spec_from_file_location("check_prompt", SHARED / "check_prompt.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
