"""Images on the command line: the model's logits against transformers', and each kind of file against Pillow."""

import io
import shutil
import struct
import zlib

import gguf
import numpy as np
import pytest
from edited_models import write_gguf
from harness import (
    MODEL,
    MODELS,
    ON_CPU,
    ON_SIMULATOR,
    failure_message,
    needs_simulator,
    read_logits,
    succeed,
)
from pictures import CASE, IMAGE_PAD, TOWER, VISION, noise, saved
from PIL import Image, ImageOps

EXACT = ("--precision", "f32")
PROMPT = (
    "--tokens",
    ",".join(map(str, CASE["prompt"])),
    "--image",
    VISION / "wide.png",
    "--image",
    VISION / "tall.png",
)
YARN = ("--rope-scaling", "yarn", "--rope-scale", 4, "--yarn-orig-ctx", 2048)


@pytest.fixture
def logits(tmp_path):
    def compute(*flags, model=MODEL, tower=TOWER, device=ON_CPU):
        succeed("logits", model, *device, "--mmproj", tower, "--out", tmp_path / "logits", *flags)
        return read_logits(tmp_path / "logits")

    return compute


@pytest.fixture
def seen(logits, tmp_path):
    def show(file, **options):
        (tmp_path / "image").write_bytes(file)
        return logits(*EXACT, "--tokens", f"1,{IMAGE_PAD},2", "--image", tmp_path / "image", **options)

    return show


def tower_tensors():
    tensors = gguf.GGUFReader(TOWER).tensors
    return {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in tensors}


@pytest.mark.parametrize(
    ("name", "expected", "flags"),
    [
        ("tiny-qwen4exp", "logits", ()),
        ("tiny-qwen4exp", "logits", ("--prefill", 19)),
        ("tiny-qwen4exp", "logits", ("--prefill", 3, "--expert-cache", 8)),
        ("tiny-qwen4exp", "logits", ("--device-memory-mib", 16, "--max-context", 256)),
        ("tiny-qwen4exp", "logits-yarn", YARN),
        ("tiny-qwen35", "logits-qwen35", ()),
    ],
    ids=str,
)
def test_the_logits_are_transformers_however_the_prompt_is_cut(logits, name, expected, flags):
    found = logits(*PROMPT, *EXACT, *flags, model=MODELS / f"{name}.gguf")
    assert np.abs(found - read_logits(VISION / f"prompt.{expected}.f32")).max() < 2e-4


def test_several_devices_give_them_too(logits):
    found = logits(*PROMPT, *EXACT, "--prefill", 20, device=("--devices", "cpu,cpu", "--pool-workers", 1))
    assert np.abs(found - read_logits(VISION / "prompt.logits.f32")).max() < 2e-4


@needs_simulator
def test_the_gpu_kernels_give_them_too(logits):
    expected = read_logits(VISION / "prompt.logits.f32")
    assert np.abs(logits(*PROMPT, *EXACT, device=ON_SIMULATOR) - expected).max() < 2e-4
    assert np.sqrt(np.mean((logits(*PROMPT, device=ON_SIMULATOR) - expected) ** 2)) < 0.045


def test_a_mixture_with_qwen35_layers_sees_images(seen):
    first, second = (seen(saved(noise(seed)), model=MODELS / "tiny-qwen35moe.gguf") for seed in (1, 2))
    assert np.array_equal(first[0], second[0])
    assert np.abs(first[-1] - second[-1]).max() > 0.01


@pytest.mark.parametrize(("kind", "bound"), [("F16", 2e-4), ("Q8_0", 0.045)])
def test_towers_of_other_precisions_agree(logits, tmp_path, kind, bound):
    tensors = tower_tensors()
    for name, values in tensors.items():
        if values.ndim == 2 and "position" not in name:
            fits = kind == "Q8_0" and values.shape[1] % 32 == 0
            tensors[name] = gguf.quantize(values, gguf.GGMLQuantizationType.Q8_0) if fits else values.astype("f2")
    write_gguf(tmp_path / "tower.gguf", "../vision/mmproj-tiny", tensors=tensors)
    found = logits(*PROMPT, *EXACT, tower=tmp_path / "tower.gguf")
    assert np.sqrt(np.mean((found - read_logits(VISION / "prompt.logits.f32")) ** 2)) < bound


def turned(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return exif


FILES = {
    **{f"PNG {mode}": saved(noise(mode=mode)) for mode in ("RGBA", "L", "LA", "1", "P")},
    "PNG with a clear colour": saved(noise(mode="P"), transparency=3),
    "PNG turned": saved(noise(), exif=turned(6)),
    "PNG to shrink": saved(noise(size=(777, 333))),
    "PNG to enlarge": saved(noise(size=(7, 19))),
    **{f"JPEG {mode}": saved(noise(mode=mode), "JPEG") for mode in ("RGB", "L", "CMYK")},
    "JPEG progressive": saved(noise(), "JPEG", progressive=True),
    **{f"JPEG turned {way}": saved(noise(), "JPEG", exif=turned(way)) for way in range(2, 9)},
    "JPEG with a video behind it": saved(noise(), "JPEG") + b"ftypmp42" * 100,
    "WebP": saved(noise(), "WEBP"),
    "WebP lossless, clear and turned": saved(noise(mode="RGBA"), "WEBP", lossless=True, exif=turned(8)),
    "WebP animated": saved(noise(), "WEBP", save_all=True, append_images=[noise(1)]),
    "GIF": saved(noise(), "GIF", interlace=False),
    "GIF interlaced and clear": saved(noise(mode="P"), "GIF", interlace=True, transparency=3),
    "GIF animated": saved(noise(), "GIF", save_all=True, append_images=[noise(1)]),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_reads_as_in_pillow(seen, kind):
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(FILES[kind]))).convert("RGBA")
    plain = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    plain = plain.resize({(777, 333): (288, 128), (7, 19): (64, 160)}.get(plain.size, plain.size))
    assert np.array_equal(seen(FILES[kind]), seen(saved(plain)))


def test_sixteen_bits_read_as_eight(seen):
    grey = noise(mode="L")
    assert np.array_equal(seen(saved(Image.fromarray(np.asarray(grey).astype("u2") * 257))), seen(saved(grey)))


def png_that_claims(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return FILES["PNG L"][:12] + header + struct.pack(">I", zlib.crc32(header)) + FILES["PNG L"][33:]


BAD_FILES = {
    **{
        f"cut {kind}": (FILES[kind][: len(FILES[kind]) * 3 // 4], "damaged")
        for kind in ("PNG L", "JPEG RGB", "WebP", "GIF")
    },
    "empty": (b"", "no PNG, JPEG, WebP or GIF"),
    "BMP": (saved(noise(), "BMP"), "no PNG, JPEG, WebP or GIF"),
    "huge": (png_that_claims(60000, 60000), "scale it down"),
    "thin": (saved(noise(size=(402, 2))), "crop it"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(tmp_path, kind):
    file, fault = BAD_FILES[kind]
    (tmp_path / "my picture.png").write_bytes(file)
    message = failure_message(
        "run", MODEL, *ON_CPU, "--mmproj", TOWER, "-p", "Hi", "--image", tmp_path / "my picture.png"
    )
    assert "my picture.png" in message and fault in message


def test_the_user_limits_an_images_tokens(logits):
    def tokens(*flags):
        return len(logits("--tokens", IMAGE_PAD, "--image", VISION / "wide.png", *flags))

    assert (tokens(), tokens("--image-max-tokens", 6), tokens("--image-min-tokens", 100)) == (32, 3, 104)


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"clip.projector_type": "gemma3"}, "only qwen3vl_merger"),
        ({"clip.vision.is_deepstack_layers": [False, True]}, "deepstack"),
        ({"clip.vision.block_count": 1}, "v.blk.1"),
    ],
    ids=str,
)
def test_a_tower_that_would_compute_something_else_is_refused(tmp_path, keys, fault):
    write_gguf(tmp_path / "tower.gguf", "../vision/mmproj-tiny", keys, tower_tensors())
    assert fault in failure_message("run", MODEL, *ON_CPU, "--mmproj", tmp_path / "tower.gguf")


def test_images_that_cannot_be_shown_are_refused_with_the_reason(tmp_path):
    def refusal(model, *flags):
        return failure_message("logits", model, *ON_CPU, *PROMPT, "--out", tmp_path / "logits", *flags)

    assert "name one with --mmproj" in refusal(MODEL)
    assert "reads only text" in refusal(MODELS / "tiny-llama.gguf")
    assert "no positions for images" in refusal(MODELS / "tiny-llama.gguf", "--mmproj", TOWER)
    assert "3 images, but 2 tokens" in refusal(MODEL, "--mmproj", TOWER, "--image", VISION / "tall.png")


def test_the_tower_beside_the_model_is_found_unless_it_is_in_doubt(tmp_path):
    (tmp_path / "Q8_0").mkdir()
    model = shutil.copy(MODEL, tmp_path / "Q8_0")

    def log():
        return succeed("run", model, *ON_CPU, "-n", 1, stdin="").stderr

    write_gguf(tmp_path / "a-mmproj-F32.gguf", "../vision/mmproj-tiny", {"general.name": "a"}, tower_tensors())
    assert "a-mmproj-F32.gguf" in log()
    write_gguf(tmp_path / "b-mmproj.gguf", "../vision/mmproj-tiny", {"general.name": "b"}, tower_tensors())
    assert "name one with --mmproj" in log()


def test_a_tower_that_was_only_found_never_costs_the_context(tmp_path):
    shutil.copy(TOWER, tmp_path)
    flags = (*ON_CPU, "--device-memory-mib", 16, "--max-context", 4096, "--image-max-tokens", 4096)
    assert "images are off" in succeed("run", shutil.copy(MODEL, tmp_path), *flags, "-n", 1, stdin="Hi").stderr
    assert "--image-max-tokens" in failure_message("run", MODEL, *flags, "--mmproj", TOWER, stdin="Hi")


def test_the_chat_takes_an_image_as_the_flag_does(tmp_path):
    image = shutil.copy(VISION / "wide.png", tmp_path / "a b.png")
    flags = ("run", MODEL, *ON_CPU, *EXACT, "--mmproj", TOWER, "--temperature", 0, "-n", 12, "--ignore-eos", "--stats")

    def prompt_tokens(done):
        return [line.split()[1] for line in done.stderr.splitlines() if line.startswith("prompt:")]

    once = succeed(*flags, "--image", image, "-p", "What?")
    assert prompt_tokens(succeed(*flags, stdin=f"/image '{image}'\nWhat?\n")) == prompt_tokens(once) != []
    assert int(prompt_tokens(once)[0]) == int(prompt_tokens(succeed(*flags, "-p", "What?"))[0]) + 32 + 2
