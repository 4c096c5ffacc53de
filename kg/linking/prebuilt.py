"""Load ScispaCy's prebuilt UMLS linker. With cached files, it requires no network access."""

import warnings
from pathlib import Path

from scispacy import candidate_generation, file_cache, linking_utils
from scispacy.candidate_generation import CandidateGenerator, LinkerPaths
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.feature_extraction.text import TfidfVectorizer

from ..errors import InputError


def load_umls_candidate_generator() -> CandidateGenerator:
    try:
        paths = LinkerPaths(*map(_get_cached_file, candidate_generation.UmlsLinkerPaths))
        knowledge_base = linking_utils.KnowledgeBase(_get_cached_file(linking_utils.DEFAULT_UMLS_PATH))
    except OSError as error:
        raise InputError(
            f"ScispaCy could not fetch its prebuilt UMLS linker: {error}\n"
            "Check the connection, or set linker to terminology, which needs no download."
        ) from None
    return CandidateGenerator(
        paths.get_ann_index(), _load_vectorizer(paths), paths.get_concept_aliases(), knowledge_base
    )


def _get_cached_file(url: str) -> str:
    """Download `url` on a miss in ScispaCy's cache. `cached_path` sends a request even on a hit."""
    url_hash = file_cache.url_to_filename(url).partition(".")[0]
    # The metadata file is written last, so it marks a complete download.
    for metadata_file in sorted(Path(file_cache.DATASET_CACHE).glob(f"{url_hash}.*.json")):
        if metadata_file.with_suffix("").is_file():
            return str(metadata_file.with_suffix(""))
    return file_cache.cached_path(url)


def _load_vectorizer(paths: LinkerPaths) -> TfidfVectorizer:
    """Restore the IDF weights, which scikit-learn 1.1 pickled as `_idf_diag` and later versions ignore."""
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        vectorizer = paths.get_tfidf_vectorizer()
    if (idf_matrix := getattr(vectorizer._tfidf, "_idf_diag", None)) is not None:
        vectorizer.idf_ = idf_matrix.diagonal()
    return vectorizer
