"""Writing of values into a params.yaml without the loss of its comments."""

import io
from copy import deepcopy
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq

from veinid.config.pin import PROJECT_DIRECTORY
from veinid.core.files import write_text
from veinid.core.params import read_yaml
from veinid.core.paths import PARAMS_FILE


def rewrite_params(file: Path, values: dict[str, Any]) -> None:
    """Make `file` hold exactly `values`. A new key gets its comment from veinid's own params.yaml."""
    document = _expand_aliases(read_yaml(file, "rt"))
    _update_mapping(document, values, read_yaml(PROJECT_DIRECTORY / PARAMS_FILE, "rt"))
    write_yaml(file, document)


def write_yaml(file: Path, document: object, indent_sequences: bool = False) -> None:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1000
    if indent_sequences:
        yaml.indent(sequence=4, offset=2)
    yaml.dump(document, text)
    write_text(file, text.getvalue())


def _expand_aliases(node: Any) -> Any:
    """Return a copy without anchors, aliases or merge keys, in which a change to one value cannot reach another."""
    if isinstance(node, CommentedMap):
        expanded: Any = CommentedMap((key, _expand_aliases(value)) for key, value in node.items())
    elif isinstance(node, CommentedSeq):
        expanded = CommentedSeq(map(_expand_aliases, node))
    else:
        return node
    setattr(expanded, node.ca.attrib, deepcopy(node.ca))
    setattr(expanded, node.fa.attrib, deepcopy(node.fa))
    return expanded


def _update_mapping(document: CommentedMap, values: dict[str, Any], template: Any) -> None:
    """Make `document` hold `values`. Its containers are kept, since the comments are attached to them."""
    template = template if isinstance(template, CommentedMap) else CommentedMap()
    for key in document.keys() - values.keys():
        del document[key]
    if not values:  # in block style, ruamel would write the braces after a comment, on an invalid line
        document.fa.set_flow_style()
    for position, (key, value) in enumerate(values.items()):
        old_value = document.get(key)
        if key not in document:
            # Never last: the comment above the next section is attached to the last key of this one.
            index = min(position, max(len(document) - 1, 0))
            document.insert(index, key, _format_like_template(value, template.get(key)), _get_comment(template, key))
        elif isinstance(value, dict) and isinstance(old_value, CommentedMap):
            _update_mapping(old_value, value, template.get(key))
        elif isinstance(value, list) and isinstance(old_value, CommentedSeq):
            if old_value != value:
                old_value.clear()
                old_value.extend(value)
                old_value.fa.set_flow_style()  # an empty list records no style
        elif old_value != value or type(value) is not float:  # 1e-3 stays as it was typed
            document[key] = value


def _format_like_template(value: Any, template: Any) -> Any:
    """Return a new section with the template's comments, or else a new list or mapping that fits on one line."""
    if isinstance(value, dict):
        section = _expand_aliases(template) if isinstance(template, CommentedMap) else CommentedMap()
        _update_mapping(section, value, template)
        if not isinstance(template, CommentedMap):
            section.fa.set_flow_style()
        return section
    if isinstance(value, list):
        value = CommentedSeq(value)
        value.fa.set_flow_style()
    return value


def _get_comment(template: CommentedMap, key: str) -> str | None:
    token = template.ca.items.get(key, [None] * 3)[2]
    return (token and token.value.partition("\n")[0].strip()) or None
