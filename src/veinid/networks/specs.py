"""One spec for each built-in network. The module does not import torch, so params validate without it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class HubFile:
    """The file model.safetensors of a Hugging Face repository."""

    repository: str
    revision: str


@dataclass(frozen=True)
class NetworkSpec:
    """The properties that differ between the networks.

    `torchvision_model` is None for veinnet and the two networks that `default_layers` describes. `head` names the
    type of layers after the convolutions. `imagenet_weights` are torchvision's IMAGENET1K_V1, on the hub or at a URL,
    and `shipped_weights` are in the package. `accepts_batch_norm` is whether `networks.<name>.batch_norm` can add it.
    With `imprints_head`, fine-tuning starts each class's output weights at the mean embedding of its images.
    `default_params` are the defaults of `networks.<name>`, and None for a model that has no such entry.

    `step_cost` is the milliseconds of a training step for one image on two cores with AVX2: the term proportional to
    the pixel count, at 224×224, and the constant term for the weights. It only orders the stages of `veinid run`.
    """

    min_input_size: int
    step_cost: tuple[float, float]
    torchvision_model: str | None = None
    head: Literal["dense", "resnet", "squeezenet", "squeezenet_relu"] = "dense"
    imagenet_weights: HubFile | str | None = None
    shipped_weights: Path | None = None
    default_layers: dict[str, Any] | None = None
    default_params: dict[str, Any] | None = None
    supports_cuda_graphs: bool = True
    accepts_batch_norm: bool = True
    imprints_head: bool = False


_SQUEEZENET = NetworkSpec(
    min_input_size=21,
    step_cost=(33, 0),
    torchvision_model="squeezenet1_0",
    head="squeezenet",
    imagenet_weights="https://download.pytorch.org/models/squeezenet1_0-b66bff10.pth",
    default_params={"batch_norm": True, "lr_scale": 2.0, "epochs_scale": 1.5, "size_scale": 2.0},
)
# The default layers are those of tables 1 and 2 of Lefkovits et al.
NETWORK_SPECS = {
    "4conv2fc": NetworkSpec(
        min_input_size=4,
        step_cost=(90, 0),
        default_layers={"widths": [32, 64], "hidden": 512, "conv_dropout": 0.25, "dense_dropout": 0.25},
        default_params={"batch_norm": True},
    ),
    "6conv2fc": NetworkSpec(
        min_input_size=8,
        step_cost=(100, 0),
        default_layers={"widths": [32, 64, 128], "hidden": 1000, "conv_dropout": 0.25, "dense_dropout": 0.5},
        default_params={"batch_norm": True},
    ),
    "alexnet": NetworkSpec(
        min_input_size=63,
        step_cost=(18, 2),
        torchvision_model="alexnet",
        imagenet_weights="https://download.pytorch.org/models/alexnet-owt-7be5be79.pth",
        default_params={"batch_norm": True, "lr_scale": 0.5, "epochs_scale": 1.5, "size_scale": 2.0},
    ),
    "vgg16": NetworkSpec(
        min_input_size=32,
        step_cost=(280, 6),
        torchvision_model="vgg16",
        imagenet_weights=HubFile("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"),
        default_params={
            "weights": "imagenet",
            "batch_norm": True,
            "lr_scale": 0.7,
            "epochs_scale": 0.5,
            "size_scale": 1.34,
        },
    ),
    "resnet50": NetworkSpec(
        min_input_size=33,
        step_cost=(160, 7),
        torchvision_model="resnet50",
        head="resnet",
        imagenet_weights=HubFile("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"),
        default_params={"weights": "imagenet", "lr_scale": 0.7, "epochs_scale": 0.5, "size_scale": 2.0},
    ),
    "squeezenet": _SQUEEZENET,
    "squeezenet_relu": replace(_SQUEEZENET, head="squeezenet_relu", default_params=None),
    "veinnet": NetworkSpec(
        min_input_size=9,
        step_cost=(9, 0),
        shipped_weights=Path(__file__).with_name("veinnet.safetensors"),
        accepts_batch_norm=False,
        imprints_head=True,
        default_params={
            "weights": "shipped",
            "lr_scale": 3.0,
            "epochs_scale": 0.6,
            "size_scale": 1.34,
            "augment_scale": 0.5,
            "shift": 3,
        },
    ),
}
DEFAULT_NETWORKS = [name for name, spec in NETWORK_SPECS.items() if spec.default_params]  # each has an entry in params
PAPER_NETWORKS = [name for name in DEFAULT_NETWORKS if name != "veinnet"]
# A model of timm, torchvision or a plugin may branch or draw random numbers in Python, which a CUDA graph would miss.
EXTERNAL_SPEC = NetworkSpec(
    min_input_size=1,
    step_cost=NETWORK_SPECS["resnet50"].step_cost,
    supports_cuda_graphs=False,
    accepts_batch_norm=False,
)


def get_network_spec(model: str) -> NetworkSpec:
    return NETWORK_SPECS.get(model, EXTERNAL_SPEC)
