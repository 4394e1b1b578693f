import pytest
from helpers import save_hands

from veinid.core.errors import UserError
from veinid.datasets.directory import listing
from veinid.datasets.directory.labels import add_pixel_digests, label_directory, reject_symlinked_directories
from veinid.datasets.protocols import SplitParams, split_samples
from veinid.datasets.samples import get_attributes, read_samples, write_samples


def create_and_label_files(directory, paths, pattern=None, manifest=None):
    """Create empty files at the space-separated `paths`, and return their labels as `person:hand:session`."""
    for name in paths.split():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    if manifest is not None:
        (directory / "list.csv").write_bytes(manifest if isinstance(manifest, bytes) else manifest.encode())
    table = label_directory(directory, pattern, None if manifest is None else directory / "list.csv")
    return " ".join(f"{row.person}:{row.hand}:{row.session}" for row in table.itertuples())


@pytest.mark.parametrize(
    ("paths", "pattern", "expected"),
    [
        ("007/1.PNG 7/1.jpg NA/1.bmp", None, "007:007:1 7:7:1 NA:NA:1"),
        ("001/left/1.bmp 001/Right/1.bmp 002/left/1.bmp", None, "001:001/Right:1 001:001/left:1 002:002/left:1"),
        ("1L/1.png 1R/1.png paul/1.png", None, "1:1L:1 1:1R:1 paul:paul:1"),
        ("a/session10/1.png a/Session2/1.png a/session10/._1.png a/Thumbs.db .x/1.png notes.txt", None, "a:a:1 a:a:2"),
        ("visit9/a/1.png visit10/a/1.png", None, "a:a:1 a:a:2"),
        ("x/person_004_db1_L1.png x/person_004_db1_R3.png", None, "004:004/L:1 004:004/R:1"),
        ("4L/person_004_db1_L1.png 4L/person_004_db2_R3.png 4R/person_004_db2_L1.png", None, "4:4L:1 4:4L:2 4:4R:2"),
        ("4L/4_L1.png 4L/4_R1.png", None, "4:4L:1 4:4L:1"),
        ("L001/1.png R001/1.png lara/1.png", None, "001:L001:1 001:R001:1 lara:lara:1"),
        ("left/ana/1.png right/ana/1.png", None, "ana:left/ana:1 ana:right/ana:1"),
        ("left_ana/1.png right_ana/1.png", "{hand}/{image}", "ana:left_ana:1 ana:right_ana:1"),
        ("001L/001L_2026-01-01/1.png 001L/001L_2026-03-01/1.png", None, "001:001L:1 001:001L:2"),
        ("a_2025-12-31/1.png a_2026-01-01/1.png", None, "a:a:1 a:a:2"),
        ("test/a/1.png train/a/1.png", "{session}/{hand}/{image}", "a:a:2 a:a:1"),
        ("001_l_850_01.png 001_R_850_02.png", "{person}_{side}_{light}_{image}", "001:001/R:1 001:001/L:1"),
        ("p32_left_ice_3.bmp p32_left_warm_1.bmp", "p{person}_{hand}_{session}_*.bmp", "32:32/L:1 32:32/L:2"),
        ("1/1/a.png 1/2/a.png 2/1/a.png", "{person}\\{hand}\\{image}", "1:1/1:1 1:1/2:1 2:2/1:1"),
    ],
)
def test_label_directory_parses_layout(tmp_path, paths, pattern, expected):
    assert create_and_label_files(tmp_path, paths, pattern) == expected


@pytest.mark.parametrize(
    ("paths", "pattern", "expected_message"),
    [
        ("notes.txt", None, "has no images"),
        ("a/\udce9.png", None, "not UTF-8"),
        ("a/1.png a/2.heic", None, r"cannot read: a/2\.heic"),
        ("001_l_1.png", None, r"not in a hand's directory: 001_l_1\.png.*--pattern"),
        ("a/1.png a/b/1.png", None, "both images and subdirectories of images: a"),
        ("train/a/1.png test/a/1.png", None, "one hand or several"),
        ("001L/cold/1.png 001L/warm/1.png", None, "one hand or several: 001L/cold"),
        ("ana/ana_1/1.png ana/ana_2/1.png", None, "one hand or several"),
        ("1/1_L1.png 1/1_R1.png", None, "several hands each: 1"),
        ("a/session1/1.png a/2.png", None, r"these are not: a/2\.png"),
        ("left/1.png right/1.png", "{hand}/{image}", "sides but no people"),
        ("1_l_1.png", "{hand}_{image}", "in two ways"),
        ("1_1.png x.png", "{hand}_{image}", r"does not match 1 of 2 images: x\.png"),
        ("1_1.png", "{subject}_{image}", "needs a {person} or a {hand} field"),
    ],
)
def test_label_directory_rejects_invalid_or_ambiguous_layout(tmp_path, paths, pattern, expected_message):
    with pytest.raises(UserError, match=expected_message):
        create_and_label_files(tmp_path, paths, pattern)


@pytest.mark.parametrize(
    "manifest",
    [
        "path,hand\na/1.png,007\na/2.png,NA\n",
        "\ufeffPath;HAND;Notes\r\na\\1.png;007;x, y\r\n;;\r\n\r\n./a/2.png; NA ;\r\n",
        "My hands, 2026\n\npath,hand\na/1.png,007\na/2.png,NA\n",
        "sep=;\r\nwho, roughly;path;hand\r\nx;a/1.png;007\r\ny;a/2.png;NA\r\n",
        '\n"hand"\t"path"\t"session"\nNA\ta/2.png\t\n007\ta/1.png\t',
    ],
)
def test_label_directory_reads_spreadsheet_manifest(tmp_path, manifest, capsys):
    assert create_and_label_files(tmp_path, "a/1.png a/2.png b.png", manifest=manifest) == "007:007:1 NA:NA:1"
    assert "does not list them: b.png" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("first_session", "second_session"),
    [
        ("11/20/2025", "2/3/2026"),
        ("20.11.2025", "3.2.2026"),
        ("13/1/26", "2/3/26"),
        ("Nov 2025", "Feb 2026"),
        ("9.0", "10"),
    ],
)
def test_label_directory_orders_sessions_by_date_and_normalizes_integer_labels(tmp_path, first_session, second_session):
    manifest = f"path,hand,session\na.png,11,{second_session}\nb.png,11.0,{first_session}"
    assert create_and_label_files(tmp_path, "a.png b.png", manifest=manifest) == "11:11:2 11:11:1"


@pytest.mark.parametrize(
    ("hands", "pattern", "ambiguous_hands"),
    [
        ("L1 R1 L2 R2 L3 R3 L4 R4", None, None),
        ("a b c d", "{person}/{session}/{image}", None),
        ("a1 a2 b1 b2", None, "a1, a2, b1, b2"),
        ("a b c d", "{hand}/{session}/{image}", "a, b, c, d"),
        ("Ana_left ana_right 2L 3L 4L", None, "Ana_left, ana_right"),
    ],
)
def test_split_samples_unseen_requires_unambiguous_people(tmp_path, hands, pattern, ambiguous_hands):
    paths = " ".join(f"{hand}/session{number}/1.png" for hand in hands.split() for number in (1, 2))
    create_and_label_files(tmp_path, paths, pattern)
    samples, params = label_directory(tmp_path, pattern), SplitParams(protocol="unseen")
    if ambiguous_hands:
        with pytest.raises(UserError, match=f"are ambiguous: {ambiguous_hands}\\. "):
            split_samples(samples.assign(digest=samples.path), params)
    else:
        table = split_samples(samples.assign(digest=samples.path), params)
        assert set(table.hand[table.role.str.startswith("test")]) in ({"L4", "R4"}, {"d"})


@pytest.mark.parametrize(
    ("manifest", "expected_message"),
    [
        ("", "No row names a column path"),
        ("path,hand\n", "lists no images"),
        ("file,id\na.png,1", "needs the columns path and hand"),
        ("path,hand\na.png,1\nb.png,", "hand is empty in the rows of b.png"),
        ("path,hand,role\na.png,1,probe", "role is probe"),
        ("path,hand,session\na.png,1,1/2/2026\nb.png,1,2/1/2026", "whether the day or the month comes first"),
        ("path,hand,session\na.png,1,Nov\nb.png,1,Feb", "cannot be inferred from the names"),
        ("path,hand\nc.png,1", r"not in .*: c\.png"),
        ("path,hand\na.png,1\na.png,2", r"twice: a\.png"),
        ("path,hand\na.png,é".encode("cp1252"), "not UTF-8"),
    ],
)
def test_label_directory_rejects_invalid_manifest(tmp_path, manifest, expected_message):
    with pytest.raises(UserError, match=expected_message):
        create_and_label_files(tmp_path, "a.png b.png", manifest=manifest)


def test_label_directory_carries_further_manifest_columns_as_text_into_the_split(tmp_path, capsys):
    manifest = "path,person,side,Age group,sample,acquired,x,x\na.png,1,left,007,=s,NA,1,2\nb.png,2,R,,t,no,1,2"
    create_and_label_files(tmp_path, "a.png b.png", manifest=manifest)
    samples = label_directory(tmp_path, manifest=tmp_path / "list.csv").assign(digest=["a", "b"], acquired=True)
    write_samples(tmp_path / "split.csv", split_samples(samples, SplitParams()))
    split = read_samples(tmp_path / "split.csv")
    assert split["sample"].tolist() == ["a.png", "b.png"]
    assert get_attributes(split).to_dict("list") == {
        "side": ["L", "R"],
        "age group": ["007", ""],
        "sample": ["=s", "t"],
        "acquired": ["NA", "no"],
    }
    assert "empty or repeated: 'x', 'x'" in capsys.readouterr().err


def test_list_images_skips_symlink_cycle_and_enforces_max_images(tmp_path, monkeypatch):
    create_and_label_files(tmp_path, "a/1.png a/2.png")
    (tmp_path / "a/cycle").symlink_to(tmp_path)
    assert listing.list_images(tmp_path) == ["a/1.png", "a/2.png"]
    monkeypatch.setattr(listing, "MAX_IMAGES", 1)
    with pytest.raises(UserError, match="more than 1 images"):
        label_directory(tmp_path)


def test_reject_symlinked_directories_accepts_only_symlinked_files(tmp_path):
    create_and_label_files(tmp_path, "a/1.png")
    (tmp_path / "a/2.png").symlink_to(tmp_path / "a/1.png")
    reject_symlinked_directories(label_directory(tmp_path), tmp_path)
    (tmp_path / "b").symlink_to(tmp_path / "a")
    with pytest.raises(UserError, match="would miss changes: b"):
        reject_symlinked_directories(label_directory(tmp_path), tmp_path)


def test_add_pixel_digests_reports_all_unreadable_files(tmp_path):
    save_hands(tmp_path, [1], range(3))
    (tmp_path / "1/0.png").write_bytes(b"")
    (tmp_path / "1/2.png").write_bytes((tmp_path / "1/1.png").read_bytes()[:999])
    with pytest.raises(UserError, match=r"(?s)2 of 3 images.*0\.png.*empty.*2\.png.*truncated"):
        add_pixel_digests(label_directory(tmp_path))
