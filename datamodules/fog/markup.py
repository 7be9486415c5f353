"""Reading XML label files as plain data."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from faintsight.core.errors import UserError
from faintsight.core.files import read_annotation

_CHINESE = re.compile(rb"<\?xml[^>]*encoding=.gb", re.IGNORECASE)
_DECLARED = re.compile(rb"<\?xml[^>]*encoding=.([\w-]+)")
_FIRST_TAG = re.compile(rb"<(\w+)")


def read_xml(path: Path, tag: str) -> Element | None:
    """The root element, or None if that is not `tag`."""
    data = read_annotation(path)
    if (first := _FIRST_TAG.search(data[:4096].replace(b"\0", b""))) and first[1] != tag.encode():
        return None
    declared = _DECLARED.match(data)
    try:
        # The parser itself takes no multi-byte encoding but Unicode's. Files that say GB2312 often need its superset.
        text = data.decode("gb18030" if _CHINESE.match(data) else declared[1].decode()) if declared else data
        root: Element = fromstring(text)
    except DefusedXmlException as error:
        raise UserError(f"{path} declares XML entities, which are not read. Export it as plain XML.") from error
    except (ParseError, ValueError, LookupError) as error:
        advice = "Export it again." if data.isascii() else "If it is not UTF-8, save it so, or declare its encoding."
        raise UserError(f"{path} is not valid XML ({error}). {advice}") from error
    return root if root.tag == tag else None
