"""Telling a live source from a path, and keeping the secrets of its URL out of configs, files and messages."""

import os
import re

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "srt", "udp", "rtp", "tcp")
_VARIABLE = "FAINTSIGHT_CONCEALED_URL"  # The environment reaches a sweep's jobs, and is written nowhere.
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://).*@")  # Up to the last @, since a password may hold any character.
_PARAMETER = re.compile(r"((?:pass|pwd|pas\b|token|key|secret|auth|sig|credential)[\w-]*=)[^&]*", re.IGNORECASE)


def is_url(source: str) -> bool:
    return bool(_URL.match(source))


def is_live(source: str) -> bool:
    """Whether this is a URL or a camera's index. A file or folder that is named by a number wins."""
    return is_url(source) or (source.isdecimal() and not os.path.exists(source))


def redacted(url: str) -> str:
    """The URL with stars for its login, and for parameters such as `password=` and `token=`."""
    return _LOGIN.sub("***@", _PARAMETER.sub(lambda found: f"{found[1]}***{'@' * ('@' in found[0])}", url))


def conceal(url: str) -> str:
    """Give the URL redacted, and keep the whole of it for `reveal` in this process and its children."""
    if redacted(url) != url:
        os.environ[_VARIABLE] = url
    return redacted(url)


def reveal(source: str) -> str:
    whole = os.environ.get(_VARIABLE, source)
    return whole if redacted(whole) == source else source
