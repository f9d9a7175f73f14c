"""Finds the changes that an experiment in SED-ML makes to a model. Nothing here applies them."""

import re
from collections import defaultdict
from collections.abc import Callable
from xml.etree.ElementTree import Element

_ID_IN_XPATH = re.compile(r"""\[\s*@(?:id|name)\s*=\s*["']([^"']*)["']\s*\]""")
_LONGEST_TEXT = 60
_EFFECTS = {
    "computeChange": "is computed",
    "addXML": "gets new XML",
    "changeXML": "is replaced",
    "removeXML": "is removed",
    "setValue": "is set in a repeated task",
}


def changes_to_model(experiment: Element, is_other_file: Callable[[str], bool]) -> list[str]:
    """Describe each change to a model, or to any model that the experiment derives from it.

    `is_other_file` tells whether a `source` is some other model than the one in question.
    """
    models = experiment.findall("{*}listOfModels/{*}model")
    unrelated = _unrelated_ids(models, is_other_file)
    changes = [
        change
        for model in models
        if model.get("id") not in unrelated
        for change in model.iterfind("{*}listOfChanges/*")
        if _kind(change) not in ("notes", "annotation")
    ]
    changes += [
        change
        for change in experiment.iterfind("{*}listOfTasks//{*}setValue")
        if change.get("modelReference") not in unrelated
    ]
    return list(dict.fromkeys(map(_described, changes)))


def _unrelated_ids(models: list[Element], is_other_file: Callable[[str], bool]) -> set[str]:
    """Return the IDs of the models that come from another file, directly or through others."""
    derived_from = defaultdict(list)
    for model in models:
        derived_from[model.get("source", "").strip()].append(model.get("id", ""))
    unvisited = [id for source, ids in derived_from.items() if is_other_file(source) for id in ids]
    unrelated = set()
    while unvisited:
        model_id = unvisited.pop()
        unrelated.add(model_id)
        unvisited += derived_from.pop(model_id, []) + derived_from.pop(f"#{model_id}", [])
    return unrelated


def _described(change: Element) -> str:
    """Name what is changed by the last ID in its XPath, if it has one."""
    xpath = (change.get("target") or change.get("symbol") or "the model")[-1000:]
    ids = _ID_IN_XPATH.findall(xpath)
    target = (ids[-1] if ids else xpath)[-_LONGEST_TEXT:]
    if _kind(change) == "changeAttribute":
        return f"{target} = {change.get('newValue', '')[:_LONGEST_TEXT]}"
    return f"{target} {_EFFECTS.get(_kind(change), 'is changed')}"


def _kind(element: Element) -> str:
    return element.tag.rpartition("}")[2]
