"""The six architectures of Lefkovits et al. as published, and the extraction of their backbones."""

from collections import OrderedDict
from typing import Any

from torch import nn

from veinid.networks.backbone import Backbone, BackboneConfig
from veinid.networks.specs import NETWORK_SPECS, NetworkSpec


def build_conv_2fc(config: BackboneConfig) -> nn.Module:
    """Return the network of table 1 or 2 of Lefkovits et al., with batch norm after each convolution, as they state."""
    params = config.layers
    assert params  # NetworkParams sets the defaults for these models
    widths = params.widths
    layers: list[nn.Module] = []
    for depth, (previous_width, width) in enumerate(zip((3, *widths), widths, strict=False), 1):
        for in_channels in (previous_width, width):
            layers += [nn.Conv2d(in_channels, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)]
        layers += [nn.AvgPool2d(2) if depth == len(widths) else nn.MaxPool2d(2), nn.Dropout(params.conv_dropout)]
    side = 224 >> len(widths)
    classifier = nn.Sequential(
        nn.Linear(widths[-1] * side * side, params.hidden),
        nn.ReLU(True),
        nn.Dropout(params.dense_dropout),
        nn.Linear(params.hidden, 1000),
    )
    return nn.Sequential(OrderedDict(features=nn.Sequential(*layers), classifier=classifier))


def build_published_model(config: BackboneConfig) -> nn.Module:
    """Return the network as published: for color images of 224×224, with 1,000 classes."""
    if not (name := NETWORK_SPECS[config.model].torchvision_model):
        return build_conv_2fc(config)
    from torchvision import models  # takes a second to import, and the two small networks do not need it

    return models.get_model(name)


def extract_backbone(model: Any, spec: NetworkSpec) -> Backbone:
    """Return a published model without its output layer."""
    if spec.head == "dense":
        *dense_layers, output_layer = model.classifier
        return Backbone(model.features, output_layer.in_features, nn.Sequential(nn.Flatten(), *dense_layers))
    if spec.head == "resnet":
        *named_layers, (_, average_pool), (_, output_layer) = model.named_children()
        features = nn.Sequential(OrderedDict(named_layers))
        return Backbone(features, output_layer.in_features, nn.Sequential(average_pool, nn.Flatten()))
    # As published, SqueezeNet rectifies the logits at each position, which can zero a class's gradient permanently.
    dropout, output_layer, _, average_pool = model.classifier
    hidden = nn.Sequential(dropout, average_pool, nn.Flatten())
    return Backbone(model.features, output_layer.in_channels, hidden, has_spatial_logits=spec.head == "squeezenet_relu")
