"""Formats that lineal knows but does not read, each with a way to make it readable.

Libraries of signatures know few formats for data, and take a CSV that begins with BMI for a bitmap.
"""

import os
import re
import zipfile
import zlib
from dataclasses import dataclass

from lineal.errors import LinealError, listing
from lineal.language import mark, sentences, tr
from lineal.tables.remote import open_bytes


@dataclass(frozen=True)
class Foreign:
    """Its texts are marked. In the advice and the code, {path} is the file's name, in quotes."""

    what: str
    advice: str
    code: str = ""  # that the advice shows
    members: tuple[str, ...] = ()  # of an archive


def _in_python(what: str, code: str) -> Foreign:
    advice = mark("In Python, this gives a table to fit or to save as Parquet: {code}")
    return Foreign(what, advice, code)


def _in_r(what: str, code: str) -> Foreign:
    advice = mark("In R, this saves it as CSV: {code}")
    return Foreign(what, advice, f'write.csv({code}, "t.csv", row.names = F)')


_LOAD_ARRAY = mark("In Python, load it with {code} and call lineal.fit(X, y).")
_LOAD_ARRAYS = mark("In Python, load them with {code} and call lineal.fit(X, y).")
_COPY = mark("Copy its table into a spreadsheet, and save that as CSV or xlsx.")
_EXPORT = mark("Export its table as CSV or xlsx.")
_UNPACK = mark("Unpack it, and give the files or the folder that result.")
_RDS = _in_r(mark("an R object"), "readRDS({path})")
_RDATA = _in_r(mark("an R workspace"), "get(load({path})[1])")
_WORD = Foreign(mark("a word processor's document"), _COPY)
_SLIDES = Foreign(mark("a presentation"), _COPY)
_PICKLE = Foreign(
    mark("a Python pickle"),
    mark(
        "In Python, this gives a table to fit or to save as Parquet: pandas.read_pickle({path}). "
        "Load only one that you trust."
    ),
)
_LIBSVM = Foreign(
    mark("in the libsvm (svmlight) format"),
    mark("In Python, this fits it: lineal.fit(*sklearn.datasets.load_svmlight_file({path}))"),
)

# Some of these could begin a column's name, so they count only in a file that is not text.
_BINARY = {
    rb"RD[XB][23]\n": _RDATA,
    rb"[XB]\n(\x00{3}[\x02\x03]|[\x02\x03]\x00{3})": _RDS,
    rb"MATLAB \d\.\d MAT-file": Foreign(
        mark("a MATLAB file"),
        mark("In MATLAB, load it and save its table with writetable or writematrix."),
    ),
    rb"(.{512})?\x89HDF\r\n": Foreign(
        mark("an HDF5 file"),
        mark(
            "In Python, fit pandas.read_hdf({path}) if pandas wrote it, or else the arrays in "
            "h5py.File({path})."
        ),
    ),
    rb"CDF[\x01\x02\x05]": _in_python(
        mark("a NetCDF file"), "xarray.open_dataset({path}).to_dataframe()"
    ),
    rb"\x93NUMPY": Foreign(mark("a NumPy array"), _LOAD_ARRAY, "numpy.load({path})"),
    rb"\x80[\x02-\x05]": _PICKLE,
    rb"SQLite format 3\x00": _in_python(  # untranslated
        mark("an SQLite database"),
        'polars.read_database("SELECT * FROM your_table", sqlite3.connect({path}))',  # untranslated
    ),
    rb".{8}DUCK": _in_python(
        mark("a DuckDB database"), 'duckdb.connect({path}).table("your_table").pl()'
    ),
    rb".{4}Standard (Jet|ACE) DB": Foreign(mark("an Access database"), _EXPORT),
    rb"[\x03\x30\x83\x8b].[\x01-\x0c][\x01-\x1f].{28}[A-Za-z]": _in_r(
        mark("a dBase table"), "foreign::read.dbf({path})"
    ),
    rb"ORC": _in_python(mark("an ORC file"), "pyarrow.orc.read_table({path})"),
    rb"Obj\x01": _in_python(mark("an Avro file"), "polars.read_avro({path})"),
    rb"FEA1": _in_python(mark("a Feather file of version 1"), "pyarrow.feather.read_table({path})"),
    rb"\x00{12}\xc2\xea\x81\x63": Foreign(
        mark("a SAS catalogue"), mark("Give the sas7bdat file instead.")
    ),
    rb"BZh[1-9]1AY": Foreign(mark("compressed with bzip2"), _UNPACK),
    rb"\xfd7zXZ\x00": Foreign(mark("compressed with xz"), _UNPACK),
    rb"\x28\xb5\x2f\xfd": Foreign(mark("compressed with Zstandard"), _UNPACK),
    rb"\x04\x22\x4d\x18": Foreign(mark("compressed with LZ4"), _UNPACK),
    rb"7z\xbc\xaf": Foreign(mark("a 7-Zip archive"), _UNPACK),
    rb"Rar!\x1a\x07": Foreign(mark("a RAR archive"), _UNPACK),
    rb".{257}ustar": Foreign(mark("a tar archive"), _UNPACK),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*|RIFF.{4}WEBP": Foreign(
        mark("a picture"), mark("Give the table that it shows, as CSV or xlsx.")
    ),
}
_HTML = rb"(?i)(<\?xml[^>]*>\s*)?<(!doctype html|html[\s>]|table[\s>]|meta\s)"  # untranslated
_TEXT = {
    rb"%PDF-\d": Foreign(mark("a PDF document"), _COPY),
    rb"\{\\rtf": _WORD,
    rb"RDA[23]\r?\n": _RDATA,
    rb"A\r?\n[23]\r?\n\d{6}\r?\n\d{6}\r?\n": _RDS,
    _HTML: _in_python(mark("an HTML page"), "pandas.read_html({path})[0]"),
    rb"<\?xml.*schemas-microsoft-com:office:spreadsheet": Foreign(
        mark("an Excel 2003 XML sheet"), mark("Open it in a spreadsheet, and save it as xlsx.")
    ),
    rb"<\?xml|<(\w+)( [^<>]*)?>\s*<\w+( [^<>]*)?>.*</\w+>": _in_python(
        mark("an XML document"), "pandas.read_xml({path})"
    ),
    rb"(?i)(%[^\n]*\n\s*)*@relation\s": _in_python(
        mark("an ARFF file"),
        "polars.DataFrame(scipy.io.arff.loadarff({path})[0])"
        ".cast({{polars.Binary: polars.String}})",
    ),
    rb"%%MatrixMarket": Foreign(
        mark("a Matrix Market file"), _LOAD_ARRAY, "scipy.io.mmread({path})"
    ),
    rb'\[\s*\{\s*"': _in_python(mark("a JSON array"), "polars.read_json({path})"),
    rb"version https://git-lfs": Foreign(  # untranslated
        mark("a Git LFS pointer"), mark("Fetch the data with git lfs pull.")
    ),
}
# What a zip archive is, by the name of one of its members.
_ZIPPED = {
    r"word/document\.xml": _WORD,
    r"ppt/presentation\.xml": _SLIDES,
    r"Index/Document\.iwa": Foreign(mark("an Apple Numbers or Pages document"), _EXPORT),
    r"[^/]+\.npy": Foreign(mark("an archive of NumPy arrays"), _LOAD_ARRAYS, "numpy.load({path})"),
}
# These hide inside a container that would have to be unpacked to tell.
_SUFFIXES = {
    ".rds": _RDS,
    **dict.fromkeys([".rda", ".rdata"], _RDATA),
    **dict.fromkeys([".doc", ".odt"], _WORD),
    **dict.fromkeys([".ppt", ".odp"], _SLIDES),
}
_CONTAINERS = (b"BZh", b"\xfd7zXZ", b"\xd0\xcf\x11\xe0", b"PK\x03\x04")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_SPARSE_ROW = re.compile(rb"[-+.,\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)*\s*(#.*)?")
_PAIR = re.compile(rb"\s(\d+:[-+.\deE]+)")
_CLOCK_TIME = re.compile(rb"\d\d?:[0-5]\d(\.\d+)?")


def is_binary(head: bytes) -> bool:
    return bool(_CONTROL.search(head))


def unpacked_head(head: bytes) -> bytes:
    """As much as the first bytes give of a gzipped file's content. Others stay as they are."""
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(head, len(head) + 4096)
    except zlib.error:
        return head


def refuse_foreign(path: str, origin: str, head: bytes, text_too: bool) -> None:
    """Raise if the file is of a format that is known here. `text_too` adds those of text."""
    suffix = os.path.splitext(origin)[1].lower()
    foreign = _SUFFIXES.get(suffix) if head.startswith(_CONTAINERS) else None
    if not foreign and head.startswith(b"PK\x03\x04"):
        foreign = _zipped(path)
    if not foreign and is_binary(head):
        foreign = _first_match(_BINARY, head)
    if not foreign and text_too:
        text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
        foreign = _LIBSVM if _is_libsvm(text) else _first_match(_TEXT, text)
    if foreign:
        raise _refusal(foreign, origin)


def _refusal(foreign: Foreign, origin: str) -> LinealError:
    path = repr(origin)
    what = tr(foreign.what, members=listing(list(map(repr, foreign.members)), 3))
    verdict = tr("{origin} is {format}, which lineal does not read.", origin=origin, format=what)
    advice = tr(foreign.advice, path=path, code=foreign.code.format(path=path))
    return LinealError(sentences(verdict, advice))


def _first_match(formats: dict[bytes, Foreign], head: bytes) -> Foreign | None:
    return next((f for start, f in formats.items() if re.match(start, head, re.DOTALL)), None)


def _is_libsvm(head: bytes) -> bool:
    """Every line is a response and pairs such as 3:0.5, which are not just times of day."""
    if b":" not in head:
        return False
    whole = head.splitlines()[:-1] or [head.rpartition(b" ")[0]]
    lines = [line for line in whole if line.strip() and not line.startswith(b"#")]
    if not all(map(_SPARSE_ROW.fullmatch, lines)):
        return False
    return not all(_CLOCK_TIME.fullmatch(pair) for line in lines for pair in _PAIR.findall(line))


def _zipped(path: str) -> Foreign | None:
    """What a zip archive is. It is None for a workbook or a damaged one, most likely a workbook."""
    with open_bytes(path) as file:
        try:
            members = zipfile.ZipFile(file).namelist()
        except zipfile.BadZipFile, NotImplementedError, UnicodeError:
            return None
    for pattern, foreign in _ZIPPED.items():
        if any(re.fullmatch(pattern, member) for member in members):
            return foreign
    if any(re.match(r"xl[/\\]|content\.xml$|\[Content_Types\]", name, re.I) for name in members):
        return None
    return Foreign(mark("a zip archive of {members}"), _UNPACK, members=tuple(members))
