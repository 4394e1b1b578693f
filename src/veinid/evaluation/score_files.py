"""Import of another tool's scores from a file in one of bob's formats."""

from pathlib import Path

import numpy as np
import pandas as pd

from veinid.core.errors import UserError, format_truncated_list
from veinid.datasets.trials import Trial
from veinid.evaluation.metrics import compute_error_curve
from veinid.evaluation.sample_index import SampleIndex
from veinid.evaluation.score_lists import ScoreList, convert_to_similarities, require_polarity
from veinid.evaluation.score_rows import read_row_blocks
from veinid.evaluation.scores import ScoreKind, ScoreTable, as_references

MAX_LISTED_PAIRS = 4


def read_scores(path: Path, distances: bool = False) -> ScoreList:
    """Return the file's pairs as similarities. An image is identified by its key and its hand together."""
    probe_index, reference_index, blocks, has_reference_keys = SampleIndex(), SampleIndex(), [], False
    for rows in read_row_blocks(path):
        has_reference_keys = "reference" in rows.columns
        person_column = "person" if "person" in rows.columns else "probe_hand"
        probe_labels = rows.select(sample="probe", person=person_column, hand="probe_hand")
        reference_labels = rows.select(
            sample="reference" if has_reference_keys else "reference_hand", hand="reference_hand"
        )
        scores = convert_to_similarities(rows["score"].to_numpy(), distances, str(path))
        blocks.append((scores, probe_index.encode(probe_labels), reference_index.encode(reference_labels)))
    scores, probe_codes, reference_codes = map(np.concatenate, zip(*blocks, strict=True))
    if not len(scores):
        raise UserError(f"{path} has no scores")
    (probe_indices, probes), (reference_indices, references) = probe_index.build_table(), reference_index.build_table()
    if any((labels == "").any(axis=None) for labels in (probes, references)):
        raise UserError(f"{path} has a row with an empty label")
    score_list = ScoreList(scores, probe_indices[probe_codes], reference_indices[reference_codes], probes, references)
    if has_reference_keys:  # otherwise, a probe's scores for one hand are against different images
        _require_distinct_pairs(score_list, path)
    return score_list


def read_labeled_scores(path: Path, distances: bool, remedy: str) -> ScoreList:
    """Return `read_scores`, if by the file's own labels it has mated and non-mated pairs, and the stated polarity."""
    score_list = read_scores(path, distances)
    if not score_list.mated_mask.any():
        raise UserError(f"{path} has no mated pair: in no row is the probe's subject ID that of the reference")
    if score_list.mated_mask.all():
        raise UserError(f"{path} has no non-mated pair: in every row, the probe's subject ID is that of the reference")
    require_polarity(score_list.compute_curve(), distances, str(path), remedy)
    return score_list


def read_trial_scores(trial: Trial, path: Path, distances: bool = False) -> ScoreTable:
    """Return the score table of `trial` from a file that has its pairs, and any others. The labels are the trial's."""
    score_list, probes, references = read_scores(path, distances), trial.probes, trial.enrolled
    kind: ScoreKind = "similarity"
    reference_indices = _find_indices(score_list.references["sample"], references["sample"])
    if (reference_indices < 0).all() and score_list.references.hand.is_unique:  # one model for each hand
        references, kind = as_references(references.hand.unique()), "margin"
        reference_indices = _find_indices(score_list.references.hand, references.hand)
    probe_indices = _find_indices(score_list.probes["sample"], probes["sample"])
    # With other probes, the file was made for another split, so its models may be built from the study's probes.
    if kind == "margin" and len(extra_probes := score_list.probes["sample"][probe_indices < 0]):
        raise UserError(
            f"{path} names none of the study's reference images, so it must have only the study's probes. "
            f"It also has {format_truncated_list(extra_probes)}"
        )
    row_indices, column_indices = (
        probe_indices[score_list.probe_indices],
        reference_indices[score_list.reference_indices],
    )
    is_in_trial = (row_indices >= 0) & (column_indices >= 0)
    cells = row_indices[is_in_trial], column_indices[is_in_trial]
    scores, counts = np.full((len(probes), len(references)), -np.inf), np.zeros((len(probes), len(references)), int)
    scores[cells] = score_list.scores[is_in_trial]
    np.add.at(counts, cells, 1)

    if (counts > 1).any():
        advice = ". If the references are images, name them in bio_ref_key, or in a fifth column" * (kind == "margin")
        pairs = _format_pairs(probes, references, *np.nonzero(counts > 1))
        raise UserError(f"{path} has pairs that are listed twice: {pairs}{advice}")
    # The file may score a probe that veinid's detector refused, or omit it.
    if (is_missing := (counts == 0) & probes.acquired.to_numpy()[:, None]).any():
        raise UserError(
            f"{path} must score each of the study's probes against each of its references, as the other methods do; "
            "`veinid evaluate` takes any list of pairs. "
            f"Missing: {_format_pairs(probes, references, *is_missing.nonzero())}"
        )
    # Rounding to float32 could create ties.
    table = ScoreTable.from_scores(scores, probes.assign(acquired=True), references, kind, np.float64)
    remedy = f"set `distances: {str(not distances).lower()}` for it under `scores` in params.yaml"
    require_polarity(compute_error_curve(table), distances, str(path), remedy)
    return table


def _require_distinct_pairs(score_list: ScoreList, path: Path) -> None:
    reference_count = len(score_list.references)
    pair_codes = score_list.probe_indices.astype(np.int64) * reference_count + score_list.reference_indices
    pair_codes.sort()
    if len(repeated_codes := np.unique(pair_codes[1:][pair_codes[1:] == pair_codes[:-1]])):
        pairs = _format_pairs(score_list.probes, score_list.references, *np.divmod(repeated_codes, reference_count))
        raise UserError(f"{path} has pairs that are listed twice: {pairs}")


def _find_indices(labels: pd.Series, study_labels: pd.Series) -> np.ndarray:
    """Return the index of each of `labels` in `study_labels`, or -1."""
    return pd.Index(study_labels).str.normalize("NFC").get_indexer(labels).astype(np.int32)


def _format_pairs(
    probes: pd.DataFrame, references: pd.DataFrame, probe_indices: np.ndarray, reference_indices: np.ndarray
) -> str:
    """Name the first MAX_LISTED_PAIRS pairs, and count the rest."""
    probe_keys = probes["sample"].iloc[probe_indices[:MAX_LISTED_PAIRS]]
    reference_keys = references["sample"].iloc[reference_indices[:MAX_LISTED_PAIRS]]
    names = [f"{probe} × {reference}" for probe, reference in zip(probe_keys, reference_keys, strict=True)]
    return ", ".join(names) + f" and {len(probe_indices) - len(names)} more" * (len(probe_indices) > len(names))
