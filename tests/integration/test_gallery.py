import io
import json
import multiprocessing
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import cv2
import numpy as np
import pandas as pd
import pytest
from helpers import generate_hand_frames, limit_file_size, run_veinid, save_hands
from PIL import Image

from veinid.gallery import Gallery, UnusableImage, UserError, database
from veinid.gallery.database import open_transaction
from veinid.gallery.index import GalleryIndex, read_calibration, read_matcher_params
from veinid.matching.ridge import calibration
from veinid.matching.ridge.compare import Comparison, Probe
from veinid.matching.ridge.template import extract_template

BLANK_FRAME = np.zeros((200, 200), np.uint8)


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory = save_hands(tmp_path_factory.mktemp("images"), people=range(1, 7))
    Image.fromarray(BLANK_FRAME).save(directory.parent / "blank.png")
    return directory


@pytest.fixture
def gallery(tmp_path):
    gallery = Gallery(tmp_path / "a gallery?#.db")
    gallery.enroll("ana", generate_hand_frames(1)[:2])
    gallery.enroll("007", generate_hand_frames(2)[0])
    return gallery


def execute_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def test_gallery_accepts_mated_and_rejects_non_mated_probes(gallery):
    probes = {person: generate_hand_frames(person)[4] for person in (1, 2, 3)}
    assert gallery.hands() == {"007": 1, "ana": 2}
    assert [gallery.identify(probe).match for probe in probes.values()] == ["ana", "007", None]
    assert gallery.verify("ana", probes[1]) and not gallery.verify("ana", probes[2])
    assert not gallery.identify(probes[3])
    assert gallery.identify(probes[1]).score == gallery.verify("ana", probes[1]).score
    assert gallery.path.stat().st_mode & 0o777 == 0o600


def test_gallery_threshold_rises_with_reference_count_and_lower_fmr(gallery):
    probe = generate_hand_frames(2)[4]
    assert gallery.verify("007", probe).threshold == gallery.identify(probe).threshold == 12
    assert gallery.verify("007", probe, fmr=1e-6).threshold == pytest.approx(14)
    assert gallery.verify("ana", probe).threshold == pytest.approx(12 + np.log10(2))
    with open_transaction(gallery.path, "write") as store:
        distractor = extract_template(generate_hand_frames(3)[0])
        for number in range(497):
            store.add(f"distractor {number}", distractor)
        store.update_digest()
    assert gallery.identify(probe).threshold == pytest.approx(13)  # an FPIR of 1/200, over 500 references
    for invalid_fmr in (0, 1, float("nan")):
        with pytest.raises(UserError, match="fmr must be a fraction"):
            gallery.verify("ana", probe, fmr=invalid_fmr)


def test_enroll_rejects_duplicate_and_mislabeled_hands(gallery):
    frames = generate_hand_frames(1)
    with pytest.raises(UserError, match="already enrolled as ana"):
        gallery.enroll("anna", frames[4])
    with pytest.raises(UserError, match="the image: it does not match the other images of ana"):
        gallery.enroll("ana", generate_hand_frames(3)[0])
    assert gallery.hands() == {"007": 1, "ana": 2}
    assert gallery.enroll("ana", [frames[0], frames[4], frames[4]]) == 3
    assert gallery.enroll("anna", frames[5], force=True) == 1


def test_duplicate_check_divides_fpir_among_samples(gallery, monkeypatch):
    def compare_at_fixed_score(_, references, rows, *__, **___):
        is_enrolled_hand = isinstance(references.templates, GalleryIndex)
        scores = np.full(len(rows), 11.4 if is_enrolled_hand else 20, np.float32)
        return Comparison(scores, np.zeros(len(rows), bool), scores)

    monkeypatch.setattr(Probe, "compare", compare_at_fixed_score)
    frames = generate_hand_frames(3)
    with pytest.raises(UserError, match="already enrolled as"):
        gallery.enroll("eva", frames[0])  # the lowest threshold is 11
    assert gallery.enroll("eva", frames[:6]) == 6  # the lowest threshold is 11.56
    assert not gallery.enroll_all(("ida", frame) for frame in generate_hand_frames(4)[:6]).refused


def test_enroll_rejects_images_of_several_hands(gallery, image_directory):
    with pytest.raises(UserError, match=r"^\S+4/0\.png: it does not match the other images of eva, so nothing"):
        gallery.enroll("eva", [image_directory / name for name in ("3/0.png", "4/0.png", "3/4.png")])
    with pytest.raises(UserError, match=r"^image 1, image 2: it does not match"):
        gallery.enroll("eva", [generate_hand_frames(3)[0], generate_hand_frames(4)[0]])
    with pytest.raises(UserError, match=r"^image 1, image 2: it does not match the other images of ana"):
        gallery.enroll("ana", [*generate_hand_frames(3)[:2], generate_hand_frames(1)[4]])
    assert gallery.hands() == {"007": 1, "ana": 2}
    assert gallery.enroll("eva", image_directory / "3") == 6


def test_import_command_enrolls_valid_images_and_lists_rejections(gallery, tmp_path):
    dataset_directory = save_hands(tmp_path / "dataset", (1, 3, 4), (2, 3, 4))
    Image.fromarray(generate_hand_frames(5)[0]).save(dataset_directory / "3/mislabeled.png")
    Image.fromarray(BLANK_FRAME).save(dataset_directory / "4/blank.png")
    process = run_veinid("gallery", "import", gallery.path, dataset_directory)
    assert (process.returncode, process.stdout) == (2, "hands: 2, images: 6, refused: 3\n")
    assert "mislabeled.png is refused: it does not match the other images of 3" in process.stderr
    assert "blank.png is refused: it is blank" in process.stderr
    assert "1 is refused: this hand is already enrolled as ana" in process.stderr
    assert gallery.hands() == {"007": 1, "3": 3, "4": 3, "ana": 2}
    second_import = gallery.enroll_all([("3", dataset_directory / "3/2.png"), ("3", generate_hand_frames(3)[0])])
    assert (second_import.added, second_import.refused) == ({"3": 1}, [])


def test_identify_gives_same_result_for_every_input_type(gallery, image_directory):
    path = image_directory / "1/4.png"
    data, expected = path.read_bytes(), gallery.identify(path)
    with path.open("rb") as file, Image.open(path) as pil_image:
        image_inputs = (
            str(path),
            generate_hand_frames(1)[4],
            pil_image,
            pil_image.convert("RGB"),
            data,
            bytearray(data),
            io.BytesIO(data),
            file,
        )
        assert all(gallery.identify(image) == expected for image in image_inputs)
    assert gallery.enroll("ana", io.BytesIO(data)) == gallery.enroll("ana", data) == 3


@pytest.mark.parametrize(
    "invalid_value", [None, 7, b"", b"text", io.StringIO("x"), "a\0b", "QUJD" * 9000, [[1, 2]], {}], ids=type
)
def test_gallery_raises_short_user_error_for_invalid_argument(gallery, invalid_value):
    calls = [
        lambda: gallery.identify(invalid_value),
        lambda: gallery.verify("ana", invalid_value),
        lambda: gallery.verify(invalid_value, generate_hand_frames(1)[4]),
        lambda: gallery.enroll("eva", invalid_value),
        lambda: gallery.enroll(invalid_value, generate_hand_frames(3)[0]),
        lambda: gallery.remove(invalid_value),
        lambda: gallery.enroll_all(invalid_value),
        lambda: gallery.identify(generate_hand_frames(1)[4], fmr=invalid_value),
        lambda: Gallery(invalid_value).hands(),
    ]
    for call in calls:
        with pytest.raises(UserError) as exception_info:
            call()
        assert len(str(exception_info.value)) < 250


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_identify_works_in_process_pool(gallery, start_method):
    probes = [generate_hand_frames(person)[4] for person in (1, 2, 3)]
    expected = [gallery.identify(probe) for probe in probes]
    with multiprocessing.get_context(start_method).Pool(2) as pool:
        assert pool.map_async(gallery.identify, probes).get(60) == expected
        with pytest.raises(UnusableImage, match="blank"):
            pool.apply_async(gallery.identify, [BLANK_FRAME]).get(60)


def test_store_detects_every_bit_flip_that_changes_its_contents(gallery, tmp_path):
    def read_contents(path):
        with open_transaction(path, "read") as store:
            return (
                store.count_images(),
                read_calibration(store),
                read_matcher_params(store),
                [(record, store.read_template(record).tobytes()) for record in store.list_records()],
            )

    original_bytes, expected = gallery.path.read_bytes(), read_contents(gallery.path)
    rng, rejection_count = np.random.default_rng(0), 0
    nonzero_offsets = np.flatnonzero(np.frombuffer(original_bytes, np.uint8))
    for offset in [*nonzero_offsets[nonzero_offsets < 4 * 4096], *rng.choice(nonzero_offsets, 100)]:
        corrupt_bytes = bytearray(original_bytes)
        corrupt_bytes[offset] ^= 1 << rng.integers(8)
        (tmp_path / "corrupt").write_bytes(corrupt_bytes)
        try:
            assert read_contents(tmp_path / "corrupt") == expected
        except UserError:
            rejection_count += 1
    assert rejection_count > 500


def test_gallery_rejects_writes_to_corrupt_file(gallery):
    execute_sql(gallery.path, "UPDATE images SET hand = 'anb' WHERE hand = 'ana'")
    corrupt_bytes = gallery.path.read_bytes()
    for operation in (
        lambda: gallery.enroll("eva", generate_hand_frames(3)[0]),
        lambda: gallery.remove("007"),
        gallery.reset_calibration,
    ):
        with pytest.raises(UserError, match="a hand name or a setting is corrupt"):
            operation()
    assert gallery.path.read_bytes() == corrupt_bytes


def verify_with_memory_limit(gallery, probe_path, megabytes):
    """Run `veinid verify` for the hand ana, and return its exit code and the decision that it prints."""

    def limit_address_space():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes * 10**6,) * 2)

    # Each thread reserves address space, so the memory that is needed would otherwise depend on the CPU count.
    env = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
    process = run_veinid(
        "verify", gallery.path, "ana", probe_path, preexec_fn=limit_address_space, env=env, timeout=120
    )
    return process.returncode, process.stdout.partition(":")[0]


@pytest.mark.parametrize(("megabytes", "expected"), [(100, (2, "")), (200, (2, "")), (4000, (0, "match"))])
def test_verify_command_exit_code_under_memory_limit(gallery, image_directory, megabytes, expected):
    assert verify_with_memory_limit(gallery, image_directory / "1/4.png", megabytes) == expected


@pytest.mark.parametrize("megabytes", [400, 500])
def test_verify_command_never_reports_non_match_near_memory_limit(gallery, image_directory, megabytes):
    # Whether these limits suffice depends on the builds of the libraries.
    assert verify_with_memory_limit(gallery, image_directory / "1/4.png", megabytes) in [(0, "match"), (2, "")]


def test_enroll_adds_nothing_if_any_image_is_unusable(gallery, tmp_path):
    for target_gallery in (gallery, Gallery(tmp_path / "new")):
        with pytest.raises(UnusableImage, match=r"it is blank.*missing\.png is not a readable"):
            target_gallery.enroll("eva", [generate_hand_frames(3)[0], BLANK_FRAME, tmp_path / "missing.png"])
    assert "eva" not in gallery.hands() and not (tmp_path / "new").exists()


def test_enroll_reports_missing_parent_directory(tmp_path):
    with pytest.raises(UserError, match="missing/gallery: No such file"):
        Gallery(tmp_path / "missing/gallery").enroll("ana", generate_hand_frames(1)[0])


def test_enroll_stores_special_characters_and_rejects_invalid_names(gallery):
    names = ["'; DROP TABLE templates; --", "../x", "Zoë 手"]
    for person, name in enumerate(names, 3):
        gallery.enroll(name, generate_hand_frames(person)[0])
    assert set(names) < set(gallery.hands()) and gallery.verify("Zoe\u0308 手", generate_hand_frames(5)[1])
    for invalid_name in ("", " ", "a\tb", "x" * 201):
        with pytest.raises(UserError, match="hand must have 1 to 200 characters"):
            gallery.enroll(invalid_name, generate_hand_frames(6)[0])


def test_remove_erases_bytes_and_stops_matches(gallery):
    reference, probe = generate_hand_frames(3)[:2]
    gallery.enroll("a secret name", reference)
    second_instance = Gallery(gallery.path)
    assert second_instance.identify(probe)
    byte_strings = [b"a secret name", extract_template(reference).tobytes()[6000:6064]]
    assert all(byte_string in gallery.path.read_bytes() for byte_string in byte_strings)
    gallery.remove("a secret name")
    assert not any(byte_string in gallery.path.read_bytes() for byte_string in byte_strings)
    assert not second_instance.identify(probe) and list(gallery.path.parent.iterdir()) == [gallery.path]
    with pytest.raises(UserError, match="has no hand a secret name"):
        gallery.remove("a secret name")
    gallery.remove("ana")
    gallery.remove("007")
    assert gallery.identify(generate_hand_frames(1)[0]).candidates == ()


@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        (lambda path, _: path.write_text("path,hand\n" * 50), "is not a veinid gallery"),
        (lambda path, _: execute_sql(path, "CREATE TABLE templates (x)"), "is not a veinid gallery"),
        (lambda path, source: execute_sql(shutil.copy(source, path), "PRAGMA user_version = 9"), "has format 9"),
        (lambda path, source: path.write_bytes(source.read_bytes()[:20000]), "malformed"),
    ],
)
def test_gallery_rejects_invalid_file_without_modifying_it(gallery, tmp_path, write_file, message):
    path = tmp_path / "invalid"
    write_file(path, gallery.path)
    invalid_gallery, original_bytes = Gallery(path), path.read_bytes()
    for operation in (
        invalid_gallery.hands,
        lambda: invalid_gallery.enroll("eva", generate_hand_frames(3)[0]),
        lambda: invalid_gallery.remove("ana"),
    ):
        with pytest.raises(UserError, match=message):
            operation()
    assert path.read_bytes() == original_bytes


@pytest.mark.parametrize("is_first_enrollment", [False, True])
def test_enroll_rolls_back_after_sigkill_during_write(gallery, image_directory, is_first_enrollment):
    if is_first_enrollment:
        gallery.path.unlink()
    script = """
import functools, os, signal, sqlite3, sys
class SpillingConnection(sqlite3.Connection):  # writes to the file early, as in the middle of a commit
    def execute(self, statement, *parameters):
        return super().execute(statement.replace("cache_spill = OFF", "cache_spill = ON"), *parameters)
sqlite3.connect = functools.partial(sqlite3.connect, factory=SpillingConnection)
from veinid.gallery import Gallery, store
original_add = store.GalleryStore.add
def add_and_kill(*arguments):
    for _ in range(400):  # more rows than SQLite's page cache holds
        original_add(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)
store.GalleryStore.add = add_and_kill
Gallery(sys.argv[1]).enroll("eva", sys.argv[2:])"""
    process = subprocess.run([sys.executable, "-c", script, gallery.path, image_directory / "3/0.png"])
    assert process.returncode == -signal.SIGKILL
    assert gallery.path.stat().st_size > 10**6
    gallery.enroll("leo", generate_hand_frames(4)[0])
    assert list(gallery.hands()) == (["leo"] if is_first_enrollment else ["007", "ana", "leo"])


def test_enroll_command_leaves_file_unchanged_on_full_disk(gallery, image_directory):
    original_bytes = gallery.path.read_bytes()
    set_size_limit = limit_file_size(len(original_bytes) + 20_000)
    process = run_veinid("enroll", gallery.path, "eva", *image_directory.glob("3/*"), preexec_fn=set_size_limit)
    assert process.returncode == 2 and process.stderr.startswith(f"error: {gallery.path}")
    assert gallery.hands() == {"007": 1, "ana": 2} and gallery.path.read_bytes() == original_bytes


def test_enroll_command_serializes_concurrent_writers(tmp_path, image_directory):
    path = tmp_path / "gallery"
    jobs = [(str(person), image_directory / f"{person}/0.png") for person in range(1, 7)]
    jobs.append(("duplicate", image_directory / "1/1.png"))
    with ThreadPoolExecutor(len(jobs)) as pool:
        exit_codes = list(pool.map(lambda job: run_veinid("enroll", path, *job).returncode, jobs))
    assert sorted(exit_codes) == [0] * 6 + [2]
    assert set(Gallery(path).hands()) - {"1", "duplicate"} == set("23456")


def test_identify_is_not_blocked_by_large_import(gallery, monkeypatch):
    original_add, results = GalleryIndex.add, []

    def add_and_identify(index, hand, templates):
        original_add(index, hand, templates * 200)  # more rows than SQLite's page cache holds
        results.append(pool.submit(gallery.identify, generate_hand_frames(1)[4]).result(timeout=10))

    monkeypatch.setattr(GalleryIndex, "add", add_and_identify)
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 2)
    with ThreadPoolExecutor(1) as pool:
        gallery.enroll_all([("eva", generate_hand_frames(3)[0])])
    assert [result.match for result in results] == ["ana"] and gallery.hands()["eva"] == 200


def test_enroll_rejects_low_quality_unless_forced(gallery):
    blurred = cv2.GaussianBlur(generate_hand_frames(4, "R")[0], (0, 0), 15)
    with pytest.raises(UnusableImage, match="enrollment needs 40\\. It is out of focus"):
        gallery.enroll("eva", blurred)
    assert "out of focus" in gallery.enroll_all([("eva", blurred)]).refused[0] and "eva" not in gallery.hands()
    assert gallery.identify(blurred).quality_reason.startswith("out of focus")
    assert gallery.enroll("eva", blurred, force=True) == 1


def test_enroll_rejects_name_of_non_match(gallery):
    with pytest.raises(UserError, match="hand must not be 'No Match'"):
        gallery.enroll("No Match", generate_hand_frames(3)[0])


def test_remove_warns_if_file_cannot_be_rewritten(gallery, monkeypatch):
    def raise_disk_full(path):
        raise UserError(f"{path}: database or disk is full")

    monkeypatch.setattr("veinid.gallery.gallery.compact_database", raise_disk_full)
    with pytest.warns(UserWarning, match=r"ana is removed, but .* disk is full"):
        gallery.remove("ana")
    assert gallery.hands() == {"007": 1}


def test_calibrate_stores_calibration_until_reset(gallery, image_directory, monkeypatch):
    probe = generate_hand_frames(2)[4]
    with pytest.raises(UserError, match="needs 3000 pairs of images of different hands, not 2"):
        gallery.calibrate()
    monkeypatch.setattr(calibration, "MIN_NON_MATED_PAIRS", 500)
    images = [(path.parent.name, path) for path in image_directory.glob("*/*")]
    with pytest.raises(UserError, match="needs images of 40 hands, not 6"):
        gallery.calibrate(images)
    monkeypatch.setattr(calibration, "MIN_HANDS", 6)
    with pytest.raises(UserError, match="would reject too many mated probes"):  # one hand has several names
        gallery.calibrate([(hand + path.stem if hand == "1" else hand, path) for hand, path in images])
    assert gallery.verify("007", probe).threshold == 12
    fitted = gallery.calibrate(images)
    assert (fitted.pairs, fitted.hands) == (15 * 36, 6) and 8 < fitted.score < 12
    with open_transaction(gallery.path, "read") as store:
        assert read_calibration(store) == fitted
    assert gallery.verify("007", probe).threshold == 12, "six hands must not lower the threshold"
    monkeypatch.setattr(calibration, "MIN_HANDS_TO_LOWER_THRESHOLD", 6)
    assert Gallery(gallery.path).verify("007", probe).threshold == fitted.score
    assert "12.00, built in" in run_veinid("gallery", "calibrate", gallery.path, "--reset").stdout
    assert gallery.identify(probe).threshold == 12


def test_gallery_commands_give_documented_output_and_exit_codes(tmp_path, image_directory):
    path, blank = tmp_path / "gallery", image_directory.parent / "blank.png"
    mated, non_mated = image_directory / "1/4.png", image_directory / "2/4.png"
    assert run_veinid("identify", path, mated).stderr == f"error: the gallery {path} does not exist\n"
    assert run_veinid("enroll", path, " ana ", image_directory / "1/0.png", check=True).stdout.startswith("ana is")
    assert run_veinid("gallery", "list", path).stdout == "ana\t1\n"
    claims = [("ana", mated), ("ana", non_mated), ("ana", blank), ("eva", mated), ("ana", mated, "--picture", mated)]
    assert [run_veinid("verify", path, *claim).returncode for claim in claims] == [0, 1, 2, 2, 2]

    process = run_veinid("identify", path, mated, blank, non_mated, "--json")
    mated_result, blank_result, non_mated_result = map(json.loads, process.stdout.splitlines())
    assert (mated_result["image"], mated_result["match"]) == (str(mated), "ana")
    assert mated_result["candidates"] == [{"hand": "ana", "score": mated_result["score"]}]
    assert "blank" in blank_result["error"] and non_mated_result["match"] is None and process.returncode == 2
    process = run_veinid("identify", path, mated, non_mated)
    assert "\tno match\t" in process.stdout and process.returncode == 1
    escape_path = shutil.copy(mated, tmp_path / "\x1b[2J.png")
    assert run_veinid("identify", path, escape_path, check=True).stdout.startswith(f"{tmp_path}/\\x1b[2J.png\tana")

    save_hands(tmp_path / "enroll", (1, 2), [0])
    run_veinid("compare", tmp_path / "enroll", image_directory, "--out", tmp_path / "scores.csv", check=True)
    assert (tmp_path / "scores.csv").stat().st_mode & 0o777 == 0o600
    process = run_veinid("compare", tmp_path / "enroll", image_directory, "--out", path)
    assert "exists and is not a score file" in process.stderr and Gallery(path).hands() == {"ana": 1}
    scores = pd.read_csv(tmp_path / "scores.csv", index_col=["probe_key", "bio_ref_key"]).score
    assert len(scores) == 72 and np.float32(scores["1/4.png", "1/0.png"]) == mated_result["score"]
    assert run_veinid("gallery", "remove", path, "ana").returncode == 0 and not Gallery(path).hands()


def test_verify_overlay_is_white_where_veins_agree(gallery, tmp_path):
    def measure_white_fraction(person):
        gallery.verify("ana", generate_hand_frames(person)[4], picture=tmp_path / "overlay.png")
        return np.mean(np.asarray(Image.open(tmp_path / "overlay.png"))[40:].min(2) > 100)

    assert measure_white_fraction(1) > 1.5 * measure_white_fraction(3) > 0
