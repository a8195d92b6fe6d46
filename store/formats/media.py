"""What an image, a PDF or a recording costs. Base64 is never counted as text."""

import base64
import io
import math
import re

from store.formats.parts import Part, split_data_url

_IMAGE_MOST = 4_784
_PAGE = 3_000
_HEADER = 128 * 1024  # base64 characters: a JPEG's size follows its metadata


def media_tokens(media: Part) -> int:
    data = (split_data_url(media.url) or ("", ""))[1]
    if media.name == "image":
        import imagesize

        try:
            width, height = imagesize.get(io.BytesIO(_decoded(data[:_HEADER])))[:2]
        except Exception:  # whatever is wrong with an image, it is priced as the largest
            return _IMAGE_MOST
        return min(_IMAGE_MOST, math.ceil(width / 28) * math.ceil(height / 28)) if width > 0 < height else _IMAGE_MOST
    if media.name == "audio":
        return 100 + len(data) // 500
    # Pages inside compressed streams cannot be seen, so then the size stands in for them.
    pages = len(re.findall(rb"/Type\s*/Page\b", _decoded(data))) or 1 + len(data) // 100_000
    return pages * _PAGE


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        return b""
