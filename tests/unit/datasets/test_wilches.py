from helpers import REAL_DATA_DIRECTORY, needs_real_images

from veinid.datasets import wilches
from veinid.detection.image_io import compute_pixel_digest, read_frame


def test_wilches_list_samples_applies_erratum():
    table = wilches.list_samples().set_index("sample")
    assert (len(table), table.hand.nunique(), table.person.nunique()) == (1582, 226, 113)
    sample_names = ["person_004_db1_L1", "person_004_db2_L1", "person_004_db2_R1", "person_005_db2_L1"]
    assert list(table.hand[sample_names]) == ["004L", "004R", "004L", "005L"]


@needs_real_images
def test_wilches_digests_match_real_images():
    for row in wilches.list_samples()[::100].itertuples():
        assert compute_pixel_digest(read_frame(REAL_DATA_DIRECTORY / "wilches" / row.path)) == row.digest
