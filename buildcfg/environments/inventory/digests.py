"""Comparing a file with a recorded digest."""

import binascii

from buildcfg.base.file_facts import file_fact, identity_at

_HEX_LENGTHS = {"md5": 32, "sha1": 40, "sha224": 56, "sha256": 64, "sha384": 96, "sha512": 128}


def has_digest(path: str, recorded: str) -> bool | None:
    """None if the algorithm is unknown. Raises OSError."""
    algorithm = recorded.partition("=")[0]
    if algorithm not in _HEX_LENGTHS:
        return None
    digest = file_fact([identity_at(path)], algorithm, lambda: _digest(path, algorithm))
    return in_base64(recorded) == in_base64(f"{algorithm}={digest}")


def in_base64(recorded: str) -> str:
    """As the wheel format spells a digest. conda, and some tools that make wheels, use hex."""
    algorithm, _, value = recorded.partition("=")
    if len(value) == _HEX_LENGTHS.get(algorithm):
        try:
            value = binascii.b2a_base64(bytes.fromhex(value), newline=False).decode()
        except ValueError:
            return recorded
    return f"{algorithm}={value.rstrip('=').replace('+', '-').replace('/', '_')}"


def _digest(path: str, algorithm: str) -> str:
    import hashlib

    with open(path, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
