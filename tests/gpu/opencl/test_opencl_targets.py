"""The targets opencl and adreno, and the devices that they are read from."""

import json
import re
import sys

import opencl_names as cl
import pytest
from opencl_tools import KILN, call, shim

import kiln

PHONE = (
    "adreno:max_image_width=16384,max_image_height=16384,"
    "max_threads=256,local_memory=16384,fast_local=0,units=2,fp16=1"
)
LAPTOP = "opencl:vector_bytes=16,max_threads=128,local_memory=8192,fast_local=1,units=24,fp16=0"
NO_DEVICE = shim(fail={"clGetPlatformIDs": cl.PLATFORM_NOT_FOUND})
SMALL_GPU = {
    cl.DEVICE_TYPE: cl.TYPE_GPU,
    cl.DEVICE_NAME: "Pebble 740",
    cl.EXTENSIONS: "cl_khr_fp64 cl_khr_fp16_of_another_kind",
    cl.MAX_WORK_GROUP_SIZE: 128,
    cl.LOCAL_MEM_SIZE: 8192,
    cl.LOCAL_MEM_TYPE: cl.LOCAL,
    cl.MAX_COMPUTE_UNITS: 24,
    cl.IMAGE2D_MAX_WIDTH: 4096,
    cl.IMAGE2D_MAX_HEIGHT: 32768,
    cl.DEVICE_VERSION: "OpenCL 1.2 Pebble",
    cl.MAX_READ_IMAGE_ARGS: 16,
    cl.MAX_WRITE_IMAGE_ARGS: 8,
}


def full_names(env, *targets):
    script = "import sys, kiln; print(*(kiln.describe_target(target).name for target in sys.argv[1:]))"
    return call([sys.executable, "-c", script, *targets], env).split()


def devices(env):
    report = json.loads(call([KILN, "devices", "--json"], env))
    return [device for device in report["devices"] if device["kind"] == "opencl"]


def test_what_rules_are_told():
    phone, laptop = kiln.describe_target(PHONE), kiln.describe_target(LAPTOP)
    assert (phone.max_image_width, phone.max_image_height, laptop.max_image_width) == (16384, 16384, 0)
    assert (phone.max_threads, phone.shared_bytes, phone.has_fast_shared) == (256, 16384, False)
    assert (laptop.compute_units, laptop.warp_size, laptop.has_fast_shared) == (24, 1, True)
    assert (phone.vector_bytes, phone.vector_registers, phone.has_tensor_cores) == (16, 16, False)
    assert kiln.describe_target("opencl:vector_bytes=64").vector_registers == 32


def test_without_a_device():
    assert full_names(NO_DEVICE, "adreno", LAPTOP) == [PHONE, LAPTOP]
    with pytest.raises(
        kiln.Error, match="reads units, fp16 from the device, but there is no OpenCL platform"
    ):
        full_names(NO_DEVICE, LAPTOP.partition(",units")[0])
    assert devices(NO_DEVICE) == []
    assert "\nthere is no OpenCL platform" in call([KILN, "devices"], NO_DEVICE)


def test_a_device_lowers_the_phone_unless_an_attribute_is_given():
    lowered = (
        "adreno:max_image_width=4096,max_image_height=16384,"
        "max_threads={},local_memory=8192,fast_local=0,units=2,fp16=1"
    )
    names = full_names(shim(info=SMALL_GPU), "opencl", "adreno", "adreno:max_threads=512")
    assert names == [LAPTOP, lowered.format(128), lowered.format(512)]
    assert full_names(shim(info=SMALL_GPU | {cl.IMAGE_SUPPORT: 0}), "adreno") == [PHONE]


@pytest.mark.parametrize(("lanes", "vector_bytes"), [(1, 16), (8, 32), (32, 64)])
def test_a_cpu_device_has_its_own_vectors(lanes, vector_bytes):
    env = shim(half=True, info={cl.DEVICE_TYPE: cl.TYPE_CPU, cl.NATIVE_VECTOR_WIDTH_FLOAT: lanes})
    assert re.fullmatch(f"opencl:vector_bytes={vector_bytes},.*,fp16=1(,.*)?", devices(env)[0]["targets"][0])


def test_devices_are_printed_as_targets():
    phone = (
        "adreno:max_image_width=4096,max_image_height=32768,"
        "max_threads=128,local_memory=8192,fast_local=0,units=24,fp16=0"
    )
    text = call([KILN, "devices"], shim(info=SMALL_GPU))
    assert re.match("cpu 0: .*\n  --target cpu:arch=", text)
    assert re.search(f"\nopencl 0: Pebble 740\n.*\n  --target {LAPTOP}\n  --target {phone}\n", text)
    assert devices(shim(info=SMALL_GPU | {cl.IMAGE_SUPPORT: 0}))[0]["targets"] == [LAPTOP]
    for device in kiln.devices():
        assert [kiln.describe_target(target).name for target in device.targets] == device.targets


DOT = {cl.EXTENSIONS: "cl_khr_integer_dot_product"}
EMBEDDED = {cl.PROFILE: "EMBEDDED_PROFILE"}


@pytest.mark.parametrize(
    ("info", "for_opencl", "for_adreno"),
    [
        (
            {cl.DEVICE_VERSION: "OpenCL 3.0 P", cl.PREFERRED_WORK_GROUP_SIZE_MULTIPLE: 16},
            *[",wave_size=16"] * 2,
        ),
        ({cl.EXTENSIONS: "cl_nv_device_attribute_query", cl.WARP_SIZE_NV: 32}, "", ",wave_size=32"),
        ({cl.EXTENSIONS: "cl_amd_device_attribute_query", cl.WAVEFRONT_WIDTH_AMD: 64}, ",wave_size=64", ""),
        ({cl.EXTENSIONS: "cl_amd_device_attribute_query"}, "", ""),
        (DOT | {cl.INTEGER_DOT_PRODUCT_CAPABILITIES: 3}, ",int8_dot=1", ",int8_dot=1"),
        (DOT | {cl.INTEGER_DOT_PRODUCT_CAPABILITIES: 2}, "", ""),
        (EMBEDDED, ",int64=0", ",int64=0"),
        (EMBEDDED | {cl.EXTENSIONS: "cles_khr_int64"}, "", ""),
        (
            {cl.MAX_READ_IMAGE_ARGS: 128, cl.MAX_WRITE_IMAGE_ARGS: 1},
            "",
            ",max_read_images=128,max_written_images=1",
        ),
    ],
)
def test_what_is_unusual_ends_a_device_s_targets(info, for_opencl, for_adreno):
    targets = devices(shim(info=SMALL_GPU | info))[0]["targets"]
    assert [target.partition("fp16=0")[2] for target in targets] == [for_opencl, for_adreno]
    assert [kiln.describe_target(target).name for target in targets] == targets


def test_a_whole_string_takes_nothing_from_the_device():
    env = shim(info=SMALL_GPU | EMBEDDED | {cl.MAX_READ_IMAGE_ARGS: 8, cl.MAX_WRITE_IMAGE_ARGS: 64})
    laptop, phone, opencl, adreno = full_names(env, LAPTOP, PHONE, "opencl", "adreno")
    assert (laptop, phone, opencl) == (LAPTOP, PHONE, f"{LAPTOP},int64=0")
    assert adreno.endswith("fp16=1,int64=0,max_read_images=8")
    targets = map(kiln.describe_target, (PHONE, LAPTOP, f"{PHONE},wave_size=128,max_read_images=4"))
    told = [(target.wave_size, target.max_read_images, target.max_written_images) for target in targets]
    assert told == [(64, 16, 8), (32, 0, 0), (128, 4, 8)]


def test_gpus_come_first_and_any_device_can_be_chosen(sample, tmp_path):
    # Oclgrind calls itself a GPU, and opens its log when a model runs on it.
    (tmp_path / "a.icd").write_text("libpocl.so.2")
    (tmp_path / "b.icd").write_text("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
    log = tmp_path / "log"
    env = {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_PLATFORM_SORT": "none", "OCLGRIND_LOG": str(log)}
    first, second = [device["name"] for device in devices(env)]
    assert first.startswith("Oclgrind")

    def runs_on_oclgrind(*options):
        log.unlink(missing_ok=True)
        call([KILN, "bench", sample("sums"), "--runs", 1, *options], env)
        return log.exists()

    assert runs_on_oclgrind()
    assert runs_on_oclgrind("--device", "GRIND")
    assert not runs_on_oclgrind("--device", 1)
    assert not runs_on_oclgrind("--device", second)
    with pytest.raises(kiln.Error, match=r"no OpenCL device '2'.*\n  0: Oclgrind.*\n  1: "):
        runs_on_oclgrind("--device", 2)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("adreno:gpu=740", "'gpu=740' is not an attribute of the target adreno; it takes max_image_width=, "),
        ("opencl:max_image_width=8", "'max_image_width=8' is not an attribute of the target opencl"),
        ("adreno:max_threads=0", "max_threads is a whole number from 1 to 2147483647, not '0'"),
        ("adreno:max_image_height=4294967297", "max_image_height is a whole number"),
        ("adreno:local_memory=16k", "local_memory is a size in bytes, from 1024 to 1 TiB, not '16k'"),
        ("adreno:wave_size=0", "wave_size is a whole number from 1 to 1024, not '0'"),
        ("adreno:fp16=yes", "fp16 is 0 or 1, not 'yes'"),
        ("adreno:units=1,units=2", "units is given twice"),
        ("opencl:vector_bytes=48", "vector_bytes is 16, 32 or 64, not '48'"),
    ],
)
def test_wrong_targets(target, message):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        kiln.describe_target(target)
