"""What the ledger stores does not follow the names in the code."""

import json
import pkgutil
from importlib import import_module, resources

import pytest

from orchestrate.data.packing import PICKLED_CLASSES
from orchestrate.engine.run.identity import stored_name
from orchestrate.flows import Flow
from orchestrate.flows.schema import models_in
from orchestrate.options import Options


def test_every_kind_of_flow_has_the_hash_that_the_release_gave_it(python, release):
    then, now = (python("-m", "names", "hashes", release / "samples", released=it) for it in (True, False))

    assert len(set(then.values())) > 40
    assert now == then


def test_each_stored_part_is_still_a_class_with_its_options():
    import_module("orchestrate.flows.exports.exported")
    models_in(Flow)  # Imports every kind of step.
    kinds, classes = [Options], {}
    for kind in kinds:
        kinds += kind.__subclasses__()
        if kind.__module__.startswith("orchestrate.") and ".testing." not in kind.__module__:
            classes[stored_name(kind)] = kind
    stored = json.loads((resources.files("orchestrate.ledger") / "format1_options.json").read_bytes())

    assert stored.keys() - classes.keys() == set(), 'give a renamed class `stored_as = "ItsFirstName"`'
    assert {name: lost for name in stored if (lost := stored[name].keys() - classes[name].options)} == {}


@pytest.mark.parametrize("path", PICKLED_CLASSES.values())
def test_each_pickled_class_is_where_the_table_says(path):
    kind = pkgutil.resolve_name(path)

    assert f"{kind.__module__}:{kind.__qualname__}" == path


@pytest.mark.parametrize("released", [True, False])
def test_pickles_of_the_release_and_of_today_open_and_name_classes_as_they_were_stored(python, released):
    packed, shown = zip(*python("-m", "names", "pack", released=released), strict=True)

    assert python("-m", "names", "open", *packed, released=False) == list(shown)
    assert b"Joined" in (pickles := bytes.fromhex("".join(packed)))
    assert b"JoinedRecord" not in pickles
