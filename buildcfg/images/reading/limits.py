"""How large an image may be. docs/images.md states these."""

MOST_LAYERS = 1000  # Docker's own limit is about 125
MOST_ENTRIES = 2_000_000
MOST_MANIFESTS = 1000
LARGEST_JSON = 16 << 20
LONGEST_NAME = 4096  # Linux's PATH_MAX
LARGEST_HEADER = 1 << 20  # a long name, or a block of PAX records

_MOST_BYTES = 256 << 30
# Programs shrink to about a third. Only a small image may exceed this ratio.
_MOST_EXPANSION, _ALWAYS_ALLOWED = 100, 1 << 30


class BadImage(Exception):
    """Its text completes "IMAGE is refused: "."""


def most_bytes(packed_size: int) -> int:
    """What an archive of that size may expand to."""
    return min(max(_ALWAYS_ALLOWED, _MOST_EXPANSION * packed_size), _MOST_BYTES)
