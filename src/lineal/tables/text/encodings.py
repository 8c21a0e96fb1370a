"""Which encoding a text file has: the evidence that chardet is given, and its verdict."""

import itertools
import re
from collections.abc import Iterable, Sequence

lazy import chardet

_UNICODE = ("utf-8", "utf-16-le", "utf-16-be")
_ENCODINGS = (*_UNICODE, "gb18030", "big5hkscs", "cp932", "cp1252")
# The little-endian mark of UTF-32 starts with that of UTF-16, so it is tried first.
_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "gb18030")
_ALPHABETS = (*(f"cp{page}" for page in range(1250, 1259)), "kz1048")
_FIELD_ENDS = re.compile(rb"[,;\t\n]")
_SAMPLE_LINES = 1000  # of each block
_SAMPLE_BLOCKS = 4
_AMPLE_BYTES = 200


def byte_order_mark(head: bytes) -> tuple[str | None, bytes]:
    """The encoding that a file's first bytes declare, and the mark that does so."""
    for encoding in _MARKED:
        if head.startswith(mark := "\ufeff".encode(encoding)):
            return encoding, mark
    return None, b""


def detect(block: bytes, later: Iterable[bytes], wanted: Sequence[str]) -> str | None:
    """The encoding, from the first block that is not plain ASCII. None for a binary file.

    The `later` blocks are read only if this one says too little.
    """
    sample = block if block.count(0, 0, 4096) > 8 else _sample(block, later) or block
    # A word or two may be too little to go on, but a name that was asked for must be there.
    names = [name for name in wanted if not name.isascii()][:20]
    spelt = ((e, name.encode(e, "backslashreplace")) for e in _ENCODINGS for name in names)
    fitting = list(dict.fromkeys(encoding for encoding, name in spelt if name in sample))
    choices = [*_UNICODE, *fitting] if fitting else list(_ENCODINGS)
    # chardet takes valid UTF-8 as proof, though a few words of GBK often are that by chance.
    if "utf-8" not in fitting and _may_be_gbk(sample) and (fitting or _is_gibberish(sample)):
        choices = [encoding for encoding in choices if encoding != "utf-8"]
    return chardet.detect(
        sample,
        include_encodings=choices,
        compat_names=False,
        no_match_encoding=choices[-1],
        empty_input_encoding=None,
    )["encoding"]


def _sample(block: bytes, later: Iterable[bytes]) -> bytes:
    """The distinct fields outside ASCII. Numbers and repeats would drown the few words."""
    words: dict[bytes, None] = {}
    sample = b""
    telling = (data for data in itertools.chain([block], later) if not data.isascii())
    for data in itertools.islice(telling, _SAMPLE_BLOCKS):
        lines = [line for line in data.splitlines() if not line.isascii()]
        # From all over the block, since a sorted table starts with one level only.
        spread = lines[:10] + lines[:: len(lines) // _SAMPLE_LINES + 1] + lines[-10:]
        fields = _FIELD_ENDS.split(b"\n".join(spread))
        words |= dict.fromkeys(field for field in fields if not field.isascii())
        # Damage to a UTF-8 file is refused when it is read. It must not garble the other words.
        sound = [word for word in words if _is_surely_utf8(word)]
        sample = b" ".join(sound if 2 * len(sound) > len(words) else words) + b"\n"
        is_utf8 = _decodes(sample, "utf-8") and not (_may_be_gbk(sample) and _is_gibberish(sample))
        if is_utf8 or len(sample) > _AMPLE_BYTES:
            break
    return sample


def _is_surely_utf8(word: bytes) -> bool:
    has_small_letters = word != word.upper()
    return _decodes(word, "utf-8") and (has_small_letters or not _may_be_gbk(word))


def _may_be_gbk(sample: bytes) -> bool:
    """Whether it is both common Chinese characters and UTF-8, at two bytes to each."""
    is_both = not sample.isascii() and _decodes(sample, "utf-8") and _decodes(sample, "gb2312")
    return is_both and max(sample.decode()) < "\u0800"


def _is_gibberish(sample: bytes) -> bool:
    """Whether most words, read as UTF-8, are in no one alphabet: 医院 gives ҽԺ."""
    runs = set(re.findall(r"[^\0-@\[-`{-\x7f]+", sample.decode()))
    words = [run for run in runs if not run.isascii()]
    strange = [word for word in words if not _is_spelt(word)]
    # A lone character may well be a symbol, such as ŷ.
    return 2 * len(strange) >= len(words) and len("".join(strange)) > 1


def _is_spelt(word: str) -> bool:
    # Among Latin letters anything goes. Armenian has no code page.
    in_a_page = (word.encode(page, "ignore").decode(page) == word for page in _ALPHABETS)
    return bool(re.search("[A-Za-z]|^[Ա-Ֆ]?[ա-և]+$|^[Ա-Ֆ]+$", word)) or any(in_a_page)


def _decodes(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeError:
        return False
    return True
