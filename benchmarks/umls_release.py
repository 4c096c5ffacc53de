"""Generate a synthetic release with the size, row widths and skew of UMLS, and captions that mention it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from kg.selection.config import PAPER_RELATIONS, PAPER_TYPES
from kg.terminology.umls import RRF_FIELDS

FULL_COUNTS = {"concepts": 3_400_000, "names": 15_000_000, "relation_rows": 60_000_000, "captions": 200_000}
BATCH_SIZE = 500_000
SYLLABLES = [
    consonant + suffix
    for consonant in "bcdfghlmnprstvz"
    for suffix in ("a", "e", "i", "o", "u", "ar", "on", "ul")
]
SOURCES = ["SNOMEDCT_US", "MSH", "NCI", "LNC", "RXNORM", "MEDCIN", "NCBI", "FMA", "ICD10CM", "MTH"]
TYPES = PAPER_TYPES + [f"T{type_number}" for type_number in range(200, 210)]
CONNECTIVES = [
    "of the",
    "showing",
    "with",
    "and",
    "in a",
    "(arrow) in the",
    "is seen. The",
    "after",
    ", and no",
]
# Indices 2i and 2i + 1 are inverses. Half of the entries are empty or not in PAPER_RELATIONS.
RELATIONS = PAPER_RELATIONS[:46] + [name for n in range(18) for name in (f"has_item_{n}", f"item_{n}_of")]
RELATIONS += [""] * 10


class ReleaseGenerator:
    """Generate ranked concepts: a lower rank has a shorter name, more mentions and more relations."""

    def __init__(self, scale: float) -> None:
        self.counts = {name: round(full_count * scale) for name, full_count in FULL_COUNTS.items()}
        self.rng = np.random.default_rng(0)
        concept_count = self.counts["concepts"]
        words = self._sample_strings(
            pl.Series(SYLLABLES), self.rng.integers(2, 6, concept_count // 5), "", use_zipf=False
        )
        self.words = words.unique(maintain_order=True)
        lengths = 1 + self.rng.poisson(0.2 + 4 * np.sqrt(np.arange(concept_count) / concept_count))
        self.names = self._sample_strings(self.words, lengths)
        cui_numbers = self.rng.permutation(concept_count)
        self.cuis = "C" + pl.Series(cui_numbers).cast(pl.String).str.zfill(7)
        self.ranks_by_cui = np.argsort(cui_numbers)

    def write_release(self, directory: Path) -> None:
        tables = {
            "MRCONSO.RRF": self._generate_mrconso(),
            "MRSTY.RRF": self._generate_mrsty(),
            "MRDEF.RRF": self._generate_mrdef(),
            "MRREL.RRF": self._generate_mrrel(),
        }
        for name, batches in tables.items():
            with (directory / name).open("wb") as file:
                for batch in batches:
                    values = [batch.get(field, "") for field in [*RRF_FIELDS[name].split(), "end"]]
                    columns = pl.DataFrame({str(index): value for index, value in enumerate(values)})
                    columns.write_csv(file, include_header=False, separator="|", quote_style="never")
        self._generate_captions().write_parquet(directory / "captions.parquet")

    def _generate_mrconso(self) -> Iterator[dict]:
        for rows in _iter_index_batches(self.counts["names"]):
            row_count = len(rows)
            positions = rows * self.counts["concepts"] // self.counts["names"]
            is_preferred = pl.Series(
                positions != (rows - 1) * self.counts["concepts"] // self.counts["names"]
            )
            ranks = self.ranks_by_cui[positions]
            name, word = (
                self.names.gather(ranks),
                self.words.gather(self._sample_zipf(len(self.words), row_count)),
            )
            variants = [name, name.str.to_uppercase(), name + "s", name + ", " + word, word + " " + name]
            synonym = pl.concat(variants).gather(
                self.rng.integers(len(variants), size=row_count) * row_count + rows - rows[0]
            )
            yield {
                "CUI": self.cuis.gather(ranks),
                "LAT": self._sample_values(["ENG"] * 9 + ["SPA"], row_count).set(is_preferred, "ENG"),
                "TS": is_preferred.replace_strict({True: "P", False: "S"}),
                "LUI": self._sample_ids("L", row_count),
                "STT": "PF",
                "SUI": self._sample_ids("S", row_count),
                "ISPREF": "Y",
                "AUI": self._sample_ids("A", row_count),
                "SAUI": self._sample_ids("", row_count),
                "SCUI": self._sample_ids("", row_count),
                "SAB": self._sample_values(SOURCES, row_count),
                "TTY": "SY",
                "CODE": self._sample_ids("", row_count),
                "STR": name.str.to_titlecase().zip_with(is_preferred, synonym),
                "SRL": "0",
                "SUPPRESS": self._sample_values(["N"] * 19 + ["O"], row_count).set(is_preferred, "N"),
                "CVF": "256",
            }

    def _generate_mrsty(self) -> Iterator[dict]:
        for rows in _iter_index_batches(self.counts["concepts"]):
            type_codes = self._sample_values(TYPES, len(rows))
            yield {
                "CUI": self.cuis.gather(self.ranks_by_cui[rows]),
                "TUI": type_codes,
                "STN": "B2.2.1.2.1",
                "STY": "Semantic Type " + type_codes,
                "ATUI": self._sample_ids("AT", len(rows)),
            }

    def _generate_mrdef(self) -> Iterator[dict]:
        for ranks in _iter_index_batches(self.counts["concepts"] // 8):
            yield {
                "CUI": self.cuis.gather(ranks),
                "AUI": self._sample_ids("A", len(ranks)),
                "ATUI": self._sample_ids("AT", len(ranks)),
                "SAB": self._sample_values(SOURCES, len(ranks)),
                "DEF": self._sample_strings(self.words, self.rng.integers(10, 40, len(ranks))),
                "SUPPRESS": "N",
            }

    def _generate_mrrel(self) -> Iterator[dict]:
        for rows in _iter_index_batches(self.counts["relation_rows"] // 2):
            row_count = len(rows)
            endpoints = [
                self.rng.integers(self.counts["concepts"], size=row_count),
                self._sample_zipf(self.counts["concepts"], row_count),
            ]
            # 2% of the triples connect two frequent concepts, which gives about the paper's graph density.
            endpoints[0][: row_count // 50] = self._sample_zipf(self.counts["concepts"], row_count // 50)
            relations = self.rng.integers(len(RELATIONS), size=row_count)
            sources = self._sample_values(SOURCES, row_count)
            for direction in (0, 1):
                yield {
                    "CUI1": self.cuis.gather(endpoints[direction]),
                    "AUI1": self._sample_ids("A", row_count),
                    "STYPE1": "SCUI",
                    "REL": "RO",
                    "CUI2": self.cuis.gather(endpoints[1 - direction]),
                    "AUI2": self._sample_ids("A", row_count),
                    "STYPE2": "SCUI",
                    "RELA": pl.Series(RELATIONS).gather(relations ^ direction),
                    "RUI": self._sample_ids("R", row_count),
                    "SAB": sources,
                    "SL": sources,
                    "RG": "0",
                    "DIR": "YN"[direction],
                    "SUPPRESS": "N",
                }

    def _generate_captions(self) -> pl.DataFrame:
        """Generate captions of about 35 words from names (some abbreviated), connectives and words."""
        lengths = 1 + self.rng.poisson(6, self.counts["captions"])
        token_count = int(lengths.sum())
        name = self.names.gather(self._sample_zipf(len(self.names) // 10, token_count))
        initials = name.str.replace_all(r"(\w)\w* ?", "$1").str.to_uppercase()
        has_abbreviation = pl.Series(self.rng.random(token_count) < 0.1) & (initials.str.len_bytes() > 1)
        mention = (name + " (" + initials + ")").zip_with(has_abbreviation, name)
        random_word = self._sample_strings(self.words, np.full(token_count, 1))
        phrases = mention + " " + self._sample_values(CONNECTIVES, token_count) + " " + random_word
        keys = pl.int_range(len(lengths), eager=True).cast(pl.String).str.zfill(32)
        return pl.DataFrame({"id": keys, "key": keys, "caption": _join_groups(phrases, lengths, " ") + "."})

    def _sample_strings(
        self, tokens: pl.Series, lengths: np.ndarray, separator: str = " ", use_zipf: bool = True
    ) -> pl.Series:
        """Return one string for each of `lengths`, made of that many randomly sampled `tokens`."""
        vocabulary_size, token_count = len(tokens), int(lengths.sum())
        indices = (
            self._sample_zipf(vocabulary_size, token_count)
            if use_zipf
            else self.rng.integers(vocabulary_size, size=token_count)
        )
        return _join_groups(tokens.gather(indices), lengths, separator)

    def _sample_zipf(self, vocabulary_size: int, sample_count: int) -> np.ndarray:
        """Sample `sample_count` ranks below `vocabulary_size`, weighted by about 1 / (rank + 10)."""
        return (10 * (1 + vocabulary_size / 10) ** self.rng.random(sample_count) - 10).astype(np.int64)

    def _sample_values(self, values: list[str], sample_count: int) -> pl.Series:
        return pl.Series(values).gather(self.rng.integers(len(values), size=sample_count))

    def _sample_ids(self, prefix: str, sample_count: int) -> pl.Series:
        return prefix + pl.Series(self.rng.integers(10**7, 10**8, sample_count)).cast(pl.String)


def _join_groups(tokens: pl.Series, lengths: np.ndarray, separator: str) -> pl.Series:
    rows = pl.DataFrame({"group": np.repeat(np.arange(len(lengths)), lengths), "token": tokens})
    return (
        rows.set_sorted("group")
        .group_by("group", maintain_order=True)
        .agg("token")["token"]
        .list.join(separator)
    )


def _iter_index_batches(row_count: int) -> Iterator[np.ndarray]:
    return (np.arange(start, min(start + BATCH_SIZE, row_count)) for start in range(0, row_count, BATCH_SIZE))
