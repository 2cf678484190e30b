"""The Python verbs show every option, and their results are cheap dask graphs."""

import inspect
import re
from typing import Any

import pytest
from dask.blockwise import Blockwise
from scenes import AFTER, BEFORE, labelled, random_pair

import adraster
from adraster.options import COMMANDS, declared


@pytest.mark.parametrize("command", COMMANDS)
def test_a_verb_has_the_options_of_its_command_and_states_their_defaults(command):
    verb = getattr(adraster, command)
    assert list(verb.__kwdefaults__) == list(declared(command))
    described = dict(re.findall(r"^(\w+)\n((?:    .*\n?)+)", inspect.getdoc(verb), re.MULTILINE))
    for name, (spec, default) in declared(command).items():
        text = " ".join(described[name].replace('"', "").split())
        default = ",".join(default) if spec.kind == "words" else default
        assert all(choice in text for choice in spec.choices)
        assert (
            default in (None, ())
            or default is False
            or f"By default {default}".removesuffix(".0") in text
        )


@pytest.mark.parametrize(
    "name", ["change", "tiles", "compare", "find_places", "open_image", "roc_curve"]
)
def test_every_parameter_is_typed_and_documented(name):
    function = getattr(adraster, name)
    listed = " ".join(re.findall(r"^[\w, ]+$", inspect.getdoc(function), re.MULTILINE))
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.annotation not in (Any, parameter.empty)
        assert parameter.kind is parameter.VAR_KEYWORD or parameter.name in re.split(",? ", listed)


def test_a_lazy_result_is_one_blockwise_layer_whatever_its_chunks():
    options = {"method": "chronochrome", "trim": 0, "chunk_size": 16}
    from_files = adraster.change(BEFORE, AFTER, **options).data
    assert from_files.npartitions == 24**2
    assert len(from_files.dask.layers) == 2  # the other holds the model
    assert isinstance(from_files.dask.layers[from_files.name], Blockwise)

    arrays = [labelled(image).chunk(40) for image in random_pair()]
    from_arrays = adraster.change(*arrays, **options).data
    assert len(from_arrays.dask.layers) <= 8
    assert isinstance(from_arrays.dask.layers[from_arrays.name], Blockwise)
