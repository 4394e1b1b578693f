"""The results of gallery operations. A decision is truthy only for a match, so `if gallery.verify(...)` is safe."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verification:
    """The result of comparing a probe with the references of one claimed hand."""

    match: bool
    score: float
    threshold: float
    quality: float  # of the probe, from 0 to 100
    quality_reason: str | None  # what is wrong with the probe, if its quality is low

    def __bool__(self) -> bool:
        return self.match


@dataclass(frozen=True)
class Candidate:
    """An enrolled hand, with the best score among its references."""

    hand: str
    score: float


@dataclass(frozen=True)
class Identification:
    """The result of a search. `match` is None if no hand matches. `candidates` has the best hands first, even then."""

    match: str | None
    score: float
    threshold: float
    candidates: tuple[Candidate, ...]
    quality: float  # of the probe, from 0 to 100
    quality_reason: str | None  # what is wrong with the probe, if its quality is low

    def __bool__(self) -> bool:
        return self.match is not None


@dataclass(frozen=True)
class Enrollment:
    """A hand's total number of images, and the lowest quality among those that were just presented."""

    hand: str
    images: int
    quality: float
    quality_reason: str | None


@dataclass(frozen=True)
class Import:
    """The number of images added to each hand, and an error message for each rejected image or hand."""

    added: dict[str, int]
    refused: list[str]
