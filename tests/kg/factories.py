"""Create small UMLS releases, OBO ontologies and Parquet tables, with synthetic ids."""

from itertools import count

import polars as pl

from kg.terminology.config import TerminologyConfig
from kg.terminology.reader import read_terminology
from kg.terminology.tables import scan_table

SEMANTIC_TYPES = {
    "T023": "Body Part, Organ, or Organ Component",
    "T047": "Disease or Syndrome",
    "T015": "Mammal",
}


def format_mrconso_row(cui, name, is_preferred=True, language="ENG", source="SRC", suppress_flag="N"):
    term_status = "P" if is_preferred else "S"
    return f"{cui}|{language}|{term_status}|L1|PF|S1|Y|A1||||{source}|PT|1|{name}|0|{suppress_flag}||"


def format_mrrel_row(head, relation, tail, source="SRC", suppress_flag="N"):
    return f"{tail}|A1|CUI|RO|{head}|A2|CUI|{relation}|R1||{source}|{source}|||{suppress_flag}||"


def format_mrsty_row(cui, type_code):
    return f"{cui}|{type_code}|A1|{SEMANTIC_TYPES[type_code]}|AT1||"


def format_mrdef_row(cui, definition, source="SRC"):
    return f"{cui}|A1|AT1||{source}|{definition}|N||"


def format_term(term_id, name, *lines):
    return "\n".join(["[Term]", f"id: {term_id}", f"name: {name}", *lines, "", ""])


def read_rows(terminology_directory, table_name):
    return scan_table(terminology_directory, table_name).collect().rows()


def read_file_contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


class DirectoryFactory:
    """Each method creates a new subdirectory of `root`, and returns its path."""

    def __init__(self, root):
        self.root = root
        self.counter = count()

    def create_directory(self):
        directory = self.root / str(next(self.counter))
        directory.mkdir()
        return directory

    def write_release(self, **files):
        directory = self.create_directory()
        defaults = {"MRREL": [format_mrrel_row("C8", "isa", "C9")], "MRSTY": [format_mrsty_row("C9", "T047")]}
        for name, lines in (defaults | files).items():
            (directory / f"{name}.RRF").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return directory

    def write_tables(self, **tables):
        directory = self.create_directory()
        for name, columns in tables.items():
            pl.DataFrame(columns).write_parquet(directory / f"{name}.parquet")
        return directory

    def convert_terminology(self, path, format="umls", **settings):
        output_directory = self.create_directory()
        read_terminology(TerminologyConfig(format=format, path=path, **settings), output_directory)
        return output_directory

    def create_umls_terminology(self, **files):
        return self.convert_terminology(self.write_release(**files))

    def create_obo_terminology(self, *texts):
        directory = self.create_directory()
        for index, text in enumerate(texts):
            (directory / f"{index}.obo").write_text(f"format-version: 1.2\n\n{text}", encoding="utf-8")
        return self.convert_terminology(directory, "obo")
