"""The lines of delimited text, read 64 bytes at a time, with a bit for each."""

from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import Array, Bytes, Emitted, Flags, Indexes, Out

bits_of = Emitted("bits_of")
ones_in = Emitted("ones_in")
_WORD = 64
_NEWLINE, _RETURN, _QUOTE, _HASH = b'\n\r"#'


def _bits(text: Array, start: int, byte: int) -> int:
    if start + _WORD <= len(text):
        return bits_of((text, start, byte))
    bits = 0
    for k in range(len(text) - start):
        bits |= (text[start + k] == byte) << k
    return bits


@kernel
def count_of(text: Bytes, byte: int) -> int:
    count = 0
    for start in range(0, len(text), _WORD):
        count += ones_in((_bits(text, start, byte),))
    return count


@kernel
def judge_lines(
    text: Bytes, separator: int, width: int, comments: bool, ends: Out[Indexes], odd: Out[Flags]
) -> int:
    """Where each line ends, and whether it is other than `width` fields, quoted in the standard
    way. Returns the number of lines."""
    line = begin = marks = 0
    quoted = stray = False
    for start in range(0, len(text), _WORD):
        separators = _bits(text, start, separator)
        events = _bits(text, start, _NEWLINE) | _bits(text, start, _QUOTE)
        while events:
            before = (events - 1) & ~events
            events &= events - 1
            at = start + ones_in((before,))
            marks += 0 if quoted else ones_in((separators & before,))
            separators &= ~before
            if text[at] == _QUOTE:
                stray |= _is_stray(text, at, quoted, separator)
                quoted = not quoted
                continue
            empty = text[begin] in (_NEWLINE, _RETURN) or (comments and text[begin] == _HASH)
            ends[line] = at
            odd[line] = empty or quoted or stray or marks + 1 != width
            line += 1
            begin = at + 1
            marks = 0
            quoted = stray = False
        marks += 0 if quoted else ones_in((separators,))
    return line


@kernel
def join_lines(
    text: Bytes, separator: int, width: int, ends: Indexes, odd: Out[Flags], continued: Out[Flags]
) -> None:
    """Find the odd lines that together are one standard record, with line breaks in its quotes.
    It stops at a quote that is not part of such a record, since that may claim the lines below."""
    line = 0
    while line < len(ends):
        first = line
        begin = ends[line - 1] + 1 if line else 0
        line += 1
        if not odd[first]:
            continue
        quoted = stray = False
        marks = raw = 0
        fewest = width  # separators in a line, which if it were a row itself would have enough
        line = first
        for at in range(begin, len(text)):
            if text[at] == _QUOTE:
                stray |= _is_stray(text, at, quoted, separator)
                quoted = not quoted
            elif text[at] == separator:
                raw += 1
                marks += not quoted
            elif text[at] == _NEWLINE:
                blank = line > first and ends[line] - ends[line - 1] <= 2 and quoted
                fewest = fewest if blank else min(fewest, raw)
                raw = 0
                line += 1
                if not quoted:
                    break
        if line == first + 1 and not quoted and not stray:
            continue
        if quoted or stray or marks + 1 != width or fewest + 1 >= width or text[begin] == _HASH:
            return
        for k in range(first, line):
            odd[k] = False
            continued[k] = k > first


def _is_stray(text: Array, at: int, closes: bool, separator: int) -> bool:
    """Whether a quote has more of its field on its outer side."""
    outer = text[min(at + 1, len(text) - 1) if closes else at - 1]
    return not (outer == separator or outer in (_NEWLINE, _RETURN, _QUOTE))
