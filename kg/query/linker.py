"""Link the words of a question to the entities of a graph, by name and by alias."""

import re
from collections.abc import Iterator, Sequence

from ..triples.names import normalize_name
from ..triples.store import TripleStore
from .catalog import Catalog
from .language import MASK, list_variants, load_language
from .relations import ALIAS
from .syntax import find_terms
from .tokens import PUNCTUATION, Entity, Token, Tokens, replace_phrase

# Longer names in capitals are usually words of a graph that capitalizes everything.
ACRONYM_PATTERN = re.compile(r"[A-Z]{1,4}s?")
MAX_ALIAS_TRIPLES = 200


class EntityLinker:
    """Matches whole names. Only case, punctuation, inflection and British or American spelling may differ."""

    def __init__(self, store: TripleStore, catalog: Catalog, aliases: TripleStore | None) -> None:
        self._store, self._catalog, self._aliases = store, catalog, aliases
        self._indexes = [store] if aliases is None else [store, aliases]
        self._alias_relations = [relation.name for relation in catalog.graph_relations.get(ALIAS, ())]

    def mask_entities(self, question: str, tokens: Tokens) -> Tokens:
        """Replace each name in `tokens` with a mask. Of overlapping names, the longest is linked."""
        terms = [set(match.tokens) for match in find_terms(tokens, self._catalog)]
        term_tokens = set().union(*terms)
        candidates = [
            (tokens[start:end], keys)
            for start in range(len(tokens))
            for end, keys in self._match_keys(tokens, start)
        ]
        linked_tokens: set[Token] = set()
        masked_tokens = tokens
        for phrase, keys in sorted(candidates, key=lambda candidate: -len(candidate[0])):
            text = question[phrase[0].start : phrase[-1].end]
            is_acronym = len(text) > 1 and ACRONYM_PATTERN.fullmatch(text) and not question.isupper()
            has_content = any(token.is_content and not token.is_a("generic", "negation") for token in phrase)
            is_term = term_tokens.issuperset(token for token in phrase if token.is_content)
            if not linked_tokens.isdisjoint(phrase) or not (is_acronym or (has_content and not is_term)):
                continue
            if not _ends_with_article(question, tokens, phrase) and (
                entity := self._create_entity(text, keys)
            ):
                linked_tokens.update(phrase)
                mask = Token(MASK, phrase[0].start, phrase[-1].end, (entity,))
                masked_tokens = replace_phrase(masked_tokens, phrase, [mask])
        return masked_tokens

    def link_name(self, name: str) -> Entity:
        """Return the entity that has the whole of `name`. It has no keys if there is none."""
        tokens = [Token(word, 0, 0) for word in normalize_name(name).split()]
        keys = dict(self._match_keys(tokens, 0)).get(len(tokens), []) if tokens else []
        return self._create_entity(None, keys) or Entity(name, ())

    def _match_keys(self, tokens: Tokens, start: int) -> Iterator[tuple[int, list[str]]]:
        """Yield each `end` for which `tokens[start:end]` is a name or an alias, with the matching keys."""
        prefixes = [] if tokens[start].text in PUNCTUATION else [""]
        for index in range(start, len(tokens)):
            if not prefixes:
                return
            if tokens[index].text in PUNCTUATION:
                continue
            keys = [prefix + variant for prefix in prefixes for variant in list_variants(tokens[index].text)]
            if sign := load_language()["name_signs"].get(tokens[index].text):
                keys += [prefix.rstrip() + sign for prefix in prefixes]
            keys = [key for key in keys if any(store.find_keys(key, 1) for store in self._indexes)]
            prefixes = [f"{key} " for key in keys]
            if matching_keys := [key for key in keys if any(store.has_key(key) for store in self._indexes)]:
                yield index + 1, self._add_suffixed_keys(keys, matching_keys)
            elif suffixed_keys := self._add_suffixed_keys(keys, []):
                yield index + 1, suffixed_keys

    def _add_suffixed_keys(self, keys: Sequence[str], matching_keys: list[str]) -> list[str]:
        """Add the keys of names such as "asthma (disease)", but not of "heart disease"."""
        return matching_keys + [
            f"{key} {suffix}"
            for key in keys
            for suffix in load_language()["name_suffixes"]
            if any(name.endswith(f"({suffix})") for name in self._store.find_names(f"{key} {suffix}"))
        ]

    def _create_entity(self, text: str | None, keys: Sequence[str]) -> Entity | None:
        """Return the entity of `keys`, unless `text` is not in the case of its acronym."""

        def list_names(store: TripleStore) -> list[str]:
            return [
                name
                for key in keys
                for name in store.find_names(key)
                if text is None or not ACRONYM_PATTERN.fullmatch(name) or name.rstrip("s") == text.rstrip("s")
            ]

        names = list_names(self._store)
        if self._aliases is not None and not self._has_facts(names):
            alias_keys = map(normalize_name, list_names(self._aliases))
            names += [triple.tail for triple in self._aliases.find_triples(head=alias_keys)]
        if not names:
            return None
        synonyms = self._find_synonyms(names)
        subjects = [name for name in synonyms if self._has_facts([name])]
        if len({normalize_name(name) for name in subjects}) > 1:  # an ambiguous alias identifies none of them
            synonyms = subjects = []
        name = names[0] if self._has_facts(names) else next(iter(subjects), names[0])
        return Entity(name, tuple(dict.fromkeys(map(normalize_name, [name, *names, *synonyms]))))

    def _find_synonyms(self, names: Sequence[str]) -> list[str]:
        keys, relations = list(map(normalize_name, names)), self._alias_relations
        if not relations:
            return []
        synonyms = [
            triple.tail for triple in self._store.find_triples(keys, relations, None, MAX_ALIAS_TRIPLES)
        ]
        return synonyms + [t.head for t in self._store.find_triples(None, relations, keys, MAX_ALIAS_TRIPLES)]

    def _has_facts(self, names: Sequence[str]) -> bool:
        """Return whether any of `names` has a triple that is not an alias."""
        counts = self._store.count_relations(map(normalize_name, names))
        return any(relation not in self._alias_relations for relation, _ in counts)


def _ends_with_article(question: str, tokens: Tokens, phrase: Tokens) -> bool:
    """Return whether the last word is the "a" of "Is hepatitis a cause of cirrhosis?"."""
    start, end = tokens.index(phrase[0]), tokens.index(phrase[-1]) + 1
    follows_copula = start > 0 and tokens[start - 1].text in ("is", "was")
    precedes_noun = any(token.is_content and not token.text.endswith("ed") for token in tokens[end : end + 1])
    return question[phrase[-1].start : phrase[-1].end] == "a" and follows_copula and precedes_noun
