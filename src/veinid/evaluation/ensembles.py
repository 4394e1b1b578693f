"""Ensembles of networks, which average the scores of a pair of networks or of all of them."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from veinid.core.runs import read_run, write_diverged_run, write_run
from veinid.evaluation.identification import compute_cmc, compute_log_loss
from veinid.evaluation.scores import ScoreTable

NON_PAPER_NETWORK = "veinnet"  # the tables of Lefkovits et al. leave it out, and so need the ensembles without it


def list_candidate_ensembles(networks: list[str]) -> list[tuple[str, ...]]:
    """Return every pair of networks, followed by all networks together, without and with veinnet."""
    groups = dict.fromkeys([tuple(name for name in networks if name != NON_PAPER_NETWORK), tuple(networks)])
    return [*combinations(networks, 2), *(group for group in groups if len(group) > 2)]


def average_scores(tables: dict[str, ScoreTable], members: tuple[str, ...]) -> ScoreTable:
    return replace(tables[members[0]], scores=np.mean([tables[name].scores for name in members], axis=0))


def rank_ensembles(validation_tables: dict[str, ScoreTable], logit_scale: float) -> list[tuple[str, ...]]:
    """Return the candidates by descending validation rank-1. The lower log-loss breaks a tie."""

    def compute_sort_key(members: tuple[str, ...]) -> tuple[float, float]:
        hand_table = average_scores(validation_tables, members).reduce_by_hand()
        return -compute_cmc(hand_table)[0], compute_log_loss(hand_table, logit_scale)

    return sorted(list_candidate_ensembles(list(validation_tables)), key=compute_sort_key)


def run_ensembles(network_directories: dict[str, Path], logit_scale: float, run_directory: Path) -> None:
    """Write the selected ensemble's scores, and every candidate's rank-1 and validation rank, to `run_directory`.

    `network_directories` maps each network's name to its run directory. Diverged networks are excluded.
    """
    run_directory.mkdir(parents=True, exist_ok=True)
    if len(network_directories) < 2:
        return
    runs = {name: read_run(directory) for name, directory in network_directories.items()}
    preprocessing = next(iter(runs.values()))["preprocessing"]
    networks = [name for name, run in runs.items() if "diverged" not in run]
    if len(networks) < 2:
        write_diverged_run(run_directory, "ensemble", "fewer than two networks trained", preprocessing=preprocessing)
        return
    tables_by_role = {
        role: {name: ScoreTable.load(network_directories[name] / f"{role}.npz") for name in networks}
        for role in ("val", "test")
    }
    ranking = rank_ensembles(tables_by_role["val"], logit_scale)
    members = ranking[0]
    for role, tables in tables_by_role.items():
        average_scores(tables, members).save(run_directory / f"{role}.npz")
    rank1_by_candidate = {
        "+".join(candidate): {
            role: compute_cmc(average_scores(tables, candidate).reduce_by_hand())[0]
            for role, tables in tables_by_role.items()
        }
        | {"rank": ranking.index(candidate) + 1}
        for candidate in list_candidate_ensembles(networks)
    }
    write_run(run_directory, "ensemble", members=members, candidates=rank1_by_candidate, preprocessing=preprocessing)
