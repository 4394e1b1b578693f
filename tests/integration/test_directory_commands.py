import json

import numpy as np
from helpers import generate_hand_frames, run_veinid, save_hands
from PIL import Image

from veinid.audit.findings import audit_samples, measure_samples
from veinid.datasets.directory.labels import label_directory
from veinid.detection.mask_ops import blur_masked, to_uint8
from veinid.matching.ridge.params import DEFAULT_RIDGE_PARAMS


def audit_directory(directory):
    return audit_samples(measure_samples(label_directory(directory), DEFAULT_RIDGE_PARAMS), DEFAULT_RIDGE_PARAMS)


def test_audit_command_reports_manifest_warnings_on_stderr(tmp_path):
    save_hands(tmp_path, [1], range(3))
    (tmp_path / "1/0.png").write_bytes(b"")
    (tmp_path / "list.csv").write_text("path,person,Which side,session\n1/0.png,1,L,warm\n1/1.png,1,R,cold\n")
    process = run_veinid("audit", tmp_path, "--manifest", tmp_path / "list.csv", "--json")
    assert [json.loads(line)["kind"] for line in process.stdout.splitlines()] == ["unreadable"]
    for fragment in ("only group results: which side", "does not list them: 1/2.png", "first to the last: cold, warm"):
        assert fragment in process.stderr


def test_audit_samples_finds_exactly_the_injected_defects(tmp_path):
    save_hands(tmp_path, (3, 4, 5, 6, 8), range(4))  # these hands have similar sharpness
    assert audit_directory(tmp_path) == []
    sharp_frame, normal_frame = generate_hand_frames(5)[0], generate_hand_frames(4)[5]
    noise = np.random.default_rng(0).normal(0, 2, sharp_frame.shape)
    blurred_frame = to_uint8(blur_masked(sharp_frame, sharp_frame >= 0, 12) + noise)
    overexposed_frame = to_uint8(normal_frame * 255.0 / np.percentile(normal_frame[normal_frame > 99], 75))
    defects = {
        "8/copy.bmp": (generate_hand_frames(8)[0], "duplicate"),
        "8/resaved.jpg": (generate_hand_frames(8)[1], "near duplicate"),
        "6/misfiled.png": (generate_hand_frames(3)[5], "label"),
        "6/non_mated.png": (generate_hand_frames(9)[0], "label"),
        "3/black.png": (0 * generate_hand_frames(3)[0], "no hand"),
        "4/dark.png": (generate_hand_frames(4)[4] // 4, "exposure"),
        "4/bright.png": (overexposed_frame, "exposure"),
        "5/soft.png": (blurred_frame, "focus"),
    }
    for name, (image, _) in defects.items():
        Image.fromarray(image).save(tmp_path / name, quality=95)
    (tmp_path / "5/empty.png").touch()
    findings = audit_directory(tmp_path)
    actual_kinds = {name: finding.kind for finding in findings for name in finding.images if name[2].isalpha()}
    assert actual_kinds == {name: kind for name, (_, kind) in defects.items()} | {"5/empty.png": "unreadable"}
    assert len(findings) == len(actual_kinds)
    assert "label: 6/misfiled.png: labeled 6, but matches 3" in run_veinid("audit", tmp_path).stdout


def test_audit_samples_finds_underexposed_16_bit_frame(tmp_path):
    rng = np.random.default_rng(0)
    for person, exposures in ((1, (1, 0.22, 1)), (2, (1, 1, 0.6))):
        (tmp_path / str(person)).mkdir()
        for number, (frame, exposure) in enumerate(zip(generate_hand_frames(person), exposures, strict=False)):
            pixels = (frame + rng.random(frame.shape)) * 15.9 * exposure
            Image.fromarray(pixels.astype(np.uint16)).save(tmp_path / f"{person}/{number}.png")
    findings = audit_directory(tmp_path)
    assert [(finding.kind, finding.images) for finding in findings] == [("exposure", ["1/1.png"])]


def test_compare_command_accepts_any_matcher_and_scores_failure_to_acquire_as_nan(tmp_path):
    reference_directory = save_hands(tmp_path / "e", (1, 2), [0])
    probe_directory = save_hands(tmp_path / "p", (1, 2), [1])
    Image.new("L", (99, 99)).save(probe_directory / "2/blank.png")
    command = ("compare", reference_directory, probe_directory)
    for method in ("ridge", "lbp"):
        process = run_veinid(*command, "--out", tmp_path / "s.csv", "--method", method, check=True)
        scores = np.genfromtxt(tmp_path / "s.csv", delimiter=",", skip_header=1, usecols=4).reshape(3, 2)
        assert scores[:2].argmax(1).tolist() == [0, 1] and np.isnan(scores[2]).all() and "blank.png" in process.stdout
    assert "no matcher rigde" in run_veinid(*command, "--out", tmp_path / "x", "--method", "rigde").stderr
