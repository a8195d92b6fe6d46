"""The default token estimate: no vocabulary, no network, and erring high."""


def estimate(text: str) -> int:
    """About how many tokens `text` takes."""
    return (len(text.encode("utf-8", "surrogatepass")) + 2) // 3
