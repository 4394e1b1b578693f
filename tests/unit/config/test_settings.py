import re

import pytest
from helpers import make_settings, read_quick_params, set_params

from veinid.config.params_file import rewrite_params, write_yaml
from veinid.config.presets import PARAMS_BACKUP_FILE, apply_preset, list_preset_files, read_preset
from veinid.config.requirements import fetch_requirements
from veinid.config.settings import Settings, read_settings
from veinid.config.tracking import add_listed_sections
from veinid.core.errors import UserError
from veinid.core.params import merge_dicts, parse_section, read_yaml
from veinid.experiments.staleness import open_repo
from veinid.networks import weights
from veinid.networks.params import TrainParams
from veinid.study.scaffold import create_study


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trian": {}}, "trian is not a known key"),
        ({"train": {"augment": {"rotat": 1}}}, "train.augment.rotat is not a known key"),
        ({"train": {"lr": "fast"}}, "train.lr should be a valid number, not 'fast'"),
        ({"train": {"lr": -1}}, "train.lr should be greater than 0"),
        ({"train": {"lr": float("nan")}}, "train.lr should be a finite number"),
        ({"train": {"epochs": True}}, "train.epochs should be a valid integer"),
        ({"train": {"optimizer": "adam"}}, "train.optimizer should be 'sgd'"),
        ({"train": {"size": 32}}, "networks.alexnet.size_scale is 48, but alexnet needs at least 63"),
        ({"train": None}, "train should hold keys with values"),
        ({"split": {"test": 0.9}}, "split: validation and test together"),
        ({"grid": {"networks": ["resnet"]}}, "grid.networks has resnet, which is none of"),
        ({"grid": {"variants": ["orig", "orig"]}}, "grid.variants: orig is listed twice"),
        ({"grid": {"variants": []}}, "networks and variants must both"),
        ({"networks": {"vgg16": {"lr": 0.1}}}, "networks.vgg16.lr is not a known key"),
        ({"networks": {"alexnet": {"freeze": True}}}, "networks.alexnet: freeze would keep random weights"),
        ({"networks": {"mine": {}}}, "networks.mine.model has mine, which is none of"),
        ({"networks": {"a; b": {"model": "vgg16"}}}, "networks.a; b needs a name of letters"),
        ({"networks": {"ridge": {"model": "vgg16"}}}, "that no other method has"),
        ({"fusions": {"f": ["ridge", "vgg16"]}}, "fusions.f has vgg16, which is none of 4conv2fc-orig"),
        ({"scores": {"s": {"test": "../s.csv"}}}, "scores.s.test: must be a file in the study's methods/"),
        ({"networks": {"vgg16": {"layers": {"hidden": 8}}}}, "networks.vgg16: layers applies only to 4conv2fc and"),
        ({"networks": {"4conv2fc": {"layers": {"widths": [8] * 6}}}}, "but 4conv2fc needs at least 64 pixels"),
        ({"variants": {"bandpass": {"coarse": 1.0}}}, "variants.bandpass.coarse: must be greater than fine"),
    ],
)
def test_settings_refuse_an_invalid_key_by_name(changes, message):
    with pytest.raises(UserError, match=re.escape(message)) as error:
        parse_section(Settings, merge_dicts(read_quick_params(), changes), "params.yaml")
    assert str(error.value).count("params.yaml") == 1


def test_parse_section_suggests_a_similar_key():
    values = merge_dicts(read_quick_params(), {"train": {"epoch": 3}})
    with pytest.raises(UserError, match=r"did you mean train\.epochs"):
        parse_section(Settings, values, "params.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_yaml_reads_what_dvc_and_windows_write(tmp_path, encoding):
    (tmp_path / "p.yaml").write_bytes("lr: 1e-05  # ×\r\n".encode(encoding))
    assert read_yaml(tmp_path / "p.yaml") == {"lr": 0.00001}


def test_read_yaml_refuses_a_repeated_key(tmp_path):
    (tmp_path / "p.yaml").write_text("lr: 1\nlr: 2\n")
    with pytest.raises(UserError, match=r"p\.yaml is not valid YAML.*duplicate key"):
        read_yaml(tmp_path / "p.yaml")


@pytest.fixture
def study(tmp_path, monkeypatch):
    create_study(tmp_path / "study", {"extends": "quick"})
    monkeypatch.chdir(tmp_path / "study")
    return tmp_path / "study"


def test_apply_preset_sets_every_value_and_keeps_the_comments(study):
    params = study / "params.yaml"
    quick = params.read_text("utf-8")
    for name in list_preset_files().keys() - {"own"}:
        apply_preset(name)
        assert read_yaml(params) == Settings.model_validate(read_preset(name)).to_dict()
        assert re.findall("#.*", params.read_text("utf-8")) == re.findall("#.*", quick)
    apply_preset("quick")
    assert params.read_text("utf-8").split() == quick.split()


def test_apply_preset_keeps_the_data_and_networks_of_a_study(study):
    user_values = {
        "data": {"source": "folder", "folder": {"layout": "pattern", "pattern": "{hand}/{image}"}},
        "split": {"protocol": "unseen", "seed": 7},
        "networks": {"tiny": {"model": "timm/resnet10t"}},
        "fusions": {"both": ["lbp", "tiny-coded"]},
    }
    set_params(study, user_values, grid={"networks": ["tiny", "vgg16"]}, train={"lr": 0.5})
    before = (study / "params.yaml").read_bytes()
    assert apply_preset("own") == ["data", "split", "tiny", "both"]
    after = read_yaml(study / "params.yaml")
    assert merge_dicts(after, user_values) == after and after["train"]["lr"] == TrainParams().lr
    assert after["grid"]["networks"] == ["6conv2fc", "resnet50", "veinnet", "tiny"]
    assert PARAMS_BACKUP_FILE.read_bytes() == before
    (study / "presets/mine.yaml").write_text("extends: wilches\nsplit: {seed: 8}")
    apply_preset("mine")
    assert (read_settings().split.seed, read_settings().split.protocol, read_settings().data.source) == (
        8,
        "unseen",
        "folder",
    )


@pytest.mark.parametrize("alias", ["*small", "{<<: *small}"])
def test_rewrite_params_keeps_aliased_sections_apart(study, alias):
    params = study / "params.yaml"
    text = re.sub("  4conv2fc: .*", "  4conv2fc: &small {lr_scale: 3.0}  # shared", params.read_text("utf-8"))
    params.write_text(re.sub("  6conv2fc: .*", f"  6conv2fc: {alias}", text), "utf-8")
    expected = read_settings().to_dict()
    rewrite_params(params, expected)
    assert read_yaml(params) == expected and "# shared" in params.read_text("utf-8")
    assert [expected["networks"][name]["model"] for name in ("4conv2fc", "6conv2fc")] == ["4conv2fc", "6conv2fc"]


def test_rewrite_params_empties_a_section_that_has_a_comment(tmp_path):
    (tmp_path / "params.yaml").write_text("fusions:  # mine\n  both: [a, b]\nseed: 1\n")
    rewrite_params(tmp_path / "params.yaml", {"fusions": {}, "seed": 1})
    assert read_yaml(tmp_path / "params.yaml") == {"fusions": {}, "seed": 1}


def test_add_listed_sections_gives_dvc_every_key_that_a_stage_lists(study):
    grid = read_quick_params()["grid"]
    write_yaml(study / "params.yaml", {"data": {"folder": {"manifest": "images/manifest.csv"}}, "grid": grid})
    set_params(study, train={"lr": 0.5}, matchers={}, networks={"vgg16": {"lr_scale": 2.0}})
    expected = read_settings()
    assert {"svm", "train.device", "networks.alexnet"} < set(add_listed_sections(expected))
    assert read_settings() == expected and add_listed_sections(expected) == []
    with open_repo() as repo:
        for dependency in (dependency for stage in repo.index.stages for dependency in stage.params):
            assert dependency.get_hash()  # which raises an error for a missing key


def test_presets_neither_extend_quick_nor_repeat_a_default():
    def iter_repeated_keys(changes, base):
        for key, value in changes.items():
            if isinstance(value, dict) and isinstance(base.get(key), dict):
                yield from iter_repeated_keys(value, base[key])
            elif value == base.get(key):
                yield key

    for name, file in list_preset_files().items():
        user_values = read_yaml(file)
        assert user_values.get("extends") != "quick"
        if "extends" not in user_values:
            assert set(iter_repeated_keys(user_values, Settings.model_validate({}).to_dict())) <= {
                "source",
                "protocol",
            }, name


def test_settings_give_a_missing_key_its_default():
    partial = parse_section(
        Settings, {"matchers": {"asift": {"ratio": 0.5}}, "networks": {"vgg16": {"lr_scale": 2}}}, "p"
    )
    assert (partial.matchers.asift.keypoints, partial.networks["vgg16"].weights, partial.train.lr) == (
        300,
        "imagenet",
        0.001,
    )


def test_read_preset_lists_the_choices_for_an_unknown_name():
    with pytest.raises(UserError, match=r"no preset wilche\. .* quick, wang, wilches"):
        read_preset("wilche")


def test_fetch_requirements_refuses_unavailable_weights(monkeypatch):
    def raise_offline_error(network):
        raise OSError("no route to host")

    monkeypatch.setattr(weights, "_download", raise_offline_error)
    with pytest.raises(UserError, match=r"networks\.vgg16\.weights.*no route to host.*imagenet, none.*HF_HOME"):
        fetch_requirements(make_settings())
    with pytest.raises(UserError, match=r"networks\.4conv2fc\.weights: there is no file"):
        fetch_requirements(make_settings(networks={"4conv2fc": {"weights": "gone.pth"}}))
