"""What a target string says, and how a wrong one is refused."""

import re

import pytest
from emitted import emit
from graphs import Graph, data, op

import kiln

RELU = op.Relu(data(256))


def described(target):
    """What a rule is told about the target."""
    seen = []
    emit("trace", RELU, target=target, rules=[lambda schedule, block, info: bool(seen.append(info))])
    return seen[0]


@pytest.mark.parametrize(
    ("arch", "vector_bytes", "register"),
    [("x86-64", 16, "xmm"), ("x86-64-v2", 16, "xmm"), ("x86-64-v3", 32, "ymm"), ("x86-64-v4", 64, "zmm")],
)
def test_the_architecture_decides_the_vectors(arch, vector_bytes, register):
    assert described(f"cpu:arch={arch}").vector_bytes == vector_bytes
    assert max(re.findall("[xyz]mm", emit("asm", RELU, target=f"cpu:arch={arch}"))) == register


def test_cache_sizes():
    info = described("cpu:l2=4096,arch=x86-64,l1=2048")
    assert (info.l1_bytes, info.l2_bytes) == (2048, 4096)


def test_an_architecture_has_only_the_features_that_are_named():
    def instructions(target):
        return {dot.name for dot in described(target).dot_instructions}

    assert instructions("cpu:arch=x86-64-v4") == {"pmaddubsw", "widening"}
    target = "cpu:features=amx-int8+avx512vnni,arch=x86-64-v4"
    assert instructions(target) == {"avx512vnni", "amx-int8"}
    assert described(target).name == "cpu:arch=x86-64-v4,features=avx512vnni+amx-int8"


def test_a_model_names_its_target_in_full():
    model = Graph(RELU).model
    name = kiln.compile(model, target="cpu:l2=4096").target
    assert re.fullmatch(r"cpu:arch=x86-64(-v\d)?(,features=[-+\w]+)?,l2=4096", name)
    assert kiln.compile(model, target=name).target == name


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("", "'' is not a target"),
        ("CPU", "'CPU' is not a target"),
        ("cpu,l1=2048", "'cpu,l1=2048' is not a target"),
        ("cpu:", "'' is not an attribute"),
        ("cpu:arch", "'arch' is not an attribute"),
        ("cpu:l1=2048,", "'' is not an attribute"),
        ("cpu:l3=2048", "'l3=2048' is not an attribute"),
        ("cpu:arch=pentium", "'pentium' is not an architecture; choose from x86-64, "),
        ("cpu:arch=x86-64-v3,features=avx512vnni", "is not a feature of x86-64-v3; choose from avxvnni"),
        ("cpu:arch=x86-64,features=dotprod", "'dotprod' is not a feature of x86-64, which takes none"),
        ("cpu:arch=aarch64,features=dotprod+", "'' is not a feature of aarch64; choose from dotprod, bf16"),
        ("cpu:arch=x86-64-v4,features=amx-int8", "the feature amx-int8 needs avx512vnni too"),
        ("cpu:l1=32k", "l1 is a size in bytes, from 1024 to 1 TiB, not '32k'"),
        ("cpu:l2=1023", "l2 is a size in bytes, from 1024 to 1 TiB, not '1023'"),
        (f"cpu:l2={2**63 - 1}", "l2 is a size in bytes"),
        ("cpu:l2=99999999999999999999", "l2 is a size in bytes"),
    ],
)
def test_wrong_targets(target, message):
    with pytest.raises(kiln.Error, match=re.escape(message)) as caught:
        emit("graph", RELU, target=target)
    assert caught.type is kiln.Error
