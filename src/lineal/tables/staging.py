"""Frames on their way into a typed format, where text that is plainly a number becomes one."""

from collections.abc import Sequence

lazy import polars as pl

_WHOLE = r"-?(?:0|[1-9][0-9]{0,14})"
_POWER = r"(?:0*[12]?[0-9]{1,2}|30[0-7])"  # within float64's range
# 12E3 is more often a code than a number, so an exponent needs a point or a sign.
_PLAIN = rf"^{_WHOLE}(?:\.[0-9]+(?:[eE][-+]?{_POWER})?|[eE][-+]{_POWER})?$"
_TOO_FINE = r"^-?[0.]*[1-9](?:\.?[0-9]){16,}\.?[1-9][0-9]*$"  # for float64 to give it back
_PADDED = r"\.[0-9]*0$"


def collected(frames: Sequence[pl.DataFrame], infer: bool) -> pl.DataFrame:
    return typed(frames, infer).collect()


def typed(parts: Sequence[pl.DataFrame | pl.LazyFrame], infer: bool) -> pl.LazyFrame:
    """The parts as one table. With `infer`, a column of text becomes numbers if nothing is lost."""
    table = pl.concat([part.lazy() for part in parts], how="vertical_relaxed")
    if not infer:
        return table
    text = pl.col(pl.String).str
    plain = columns_where(table, (text.contains(_PLAIN) & ~text.contains(_TOO_FINE)).all())
    fractions = plain & columns_where(table, text.contains("[.eE]").any())
    padded = fractions & columns_where(table, text.contains(_PADDED).any())
    if padded:  # a fixed count of decimals, as in prices, gives each number one spelling
        decimals = text.extract(r"^[^.]*(.*)$").str.len_bytes()
        padded &= columns_where(table, decimals.min() < decimals.max())
    codes = {name for name in padded if _spellings_merge(table, name)}
    integers = named(table, plain - fractions).cast(pl.Int64)
    return table.with_columns(integers, named(table, fractions - codes).cast(pl.Float64))


def named(table: pl.LazyFrame, names: set[str]) -> pl.Expr:
    """Select columns by position, since polars takes a name such as `*` for a pattern."""
    return pl.nth([k for k, name in enumerate(table.collect_schema().names()) if name in names])


def columns_where(table: pl.LazyFrame, test: pl.Expr) -> set[str]:
    """The columns that pass `test`, which reduces each to one truth value."""
    results = table.select(test).collect(engine="streaming")
    return {column.name for column in results if column.any()}


def _spellings_merge(table: pl.LazyFrame, name: str) -> bool:
    """Whether two codes, such as 250.1 and 250.10, would become one number."""
    column = named(table, {name})
    both = table.select(text=column, number=column.cast(pl.Float64))
    padded = both.filter(pl.col("text").str.contains(_PADDED)).unique()
    others = both.join(padded, on="number").filter(pl.col("text") != pl.col("text_right"))
    return not others.head(1).collect(engine="streaming").is_empty()


def flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Turn lists, durations and the like into text, since no cell can hold them."""
    odd = [c for c in frame if c.dtype.is_nested() or c.dtype in (pl.Binary, pl.Duration)]
    return frame.with_columns(
        pl.Series(c.name, [v if v is None else str(v) for v in c.to_list()], pl.String) for c in odd
    )
