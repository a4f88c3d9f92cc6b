"""Models' folders, and `strata models`, `inspect` and `perplexity`."""

import re
import shutil

import numpy as np
import pytest
from edited_models import write_companions, write_gguf
from gguf import GGUFReader
from harness import (
    HAS_THREAD_SANITIZER,
    MODEL,
    MODELS,
    ON_CPU,
    failure_message,
    read_logits,
    succeed,
    tokenize,
    with_slashes,
)

SHARDS = sorted(MODELS.glob("tiny-qwen4exp-mixed-*.gguf"))
TEXT = "The dense weights live on the GPU,\nand the experts move between VRAM, RAM and SSD.\n"
EXACT = (*ON_CPU, "--precision", "f32")


def folder_with(folder, *files):
    folder.mkdir(parents=True)
    for file in files:
        shutil.copy(file, folder)
    return folder


def test_a_folder_stands_for_its_one_model(home):
    inner = folder_with(home / "repository/Q2_0", *SHARDS, MODELS / "mtp-tiny-qwen4exp.gguf")
    (inner / "mmproj-F16.gguf").touch()
    for folder in (inner, inner.parent):
        assert f"Files:\n  {inner / SHARDS[0].name}" in with_slashes(succeed("inspect", folder).stdout)
    assert succeed("run", inner, *ON_CPU, "--spec", 0, "-p", "Hi", "-n", 2, "--ignore-eos").stdout
    (inner / SHARDS[0].name).unlink()
    assert "shard 1 of 2 is missing" in failure_message("plan", inner)
    shutil.copy(MODEL, inner)
    assert f"holds 2 models; pass one of them:\n  {inner}" in failure_message("plan", inner)


def test_files_that_are_no_models_are_neither_listed_nor_chosen(home):
    folder = folder_with(home / "mine/owner/repo")
    model = shutil.copy(MODEL, folder / "tiny-imatrix-Q2_0.gguf")
    shutil.copy(MODELS / "mtp-tiny-qwen4exp.gguf", folder / "head.gguf")
    write_companions(folder)
    unmeasured = ("--host-memory-gib", 8) if HAS_THREAD_SANITIZER else ()  # measuring takes it many minutes
    printed = succeed("models", "--models-dir", "mine", *unmeasured).stdout
    listed = re.findall(r"^ +[\d.]+ [kM]B  (.*)$", printed, re.MULTILINE)
    assert sorted(listed) == ["owner/repo:Q2_0", "owner/repo:head  (a draft head)"]
    write_gguf(folder / "other-Q2_0.gguf", keys={"general.architecture": "novel"})
    for name in (folder, "owner/repo", "owner/repo:Q2_0"):
        assert f"{model.name} (" in succeed("inspect", name, "--models-dir", "mine").stdout


def test_layers_may_have_feed_forward_networks_of_their_own_widths(tmp_path):
    """Units whose weights are zeros change nothing."""
    original = MODELS / "tiny-llama.gguf"
    tensors = {each.name: each.data for each in GGUFReader(original).tensors if each.name.startswith("blk.1.ffn_")}
    width = len(tensors["blk.1.ffn_up.weight"])
    wider = {
        name: np.pad(values, [(0, 32 * (extent == width)) for extent in values.shape])
        for name, values in tensors.items()
    }
    write_gguf(tmp_path / "wider.gguf", "tiny-llama", {"llama.feed_forward_length": [width, width + 32]}, wider)
    for name, model in (("expected", original), ("actual", tmp_path / "wider.gguf")):
        succeed("logits", model, *EXACT, "--tokens", "5,6,7", "--out", tmp_path / name)
    np.testing.assert_allclose(read_logits(tmp_path / "actual"), read_logits(tmp_path / "expected"), atol=1e-4)


@pytest.mark.parametrize("placement", [(), ("--expert-cache", 2)], ids=["in place", "cached"])
@pytest.mark.parametrize("narrow", ["gate", "up"])
def test_gate_and_up_of_a_layers_experts_may_have_different_types(tmp_path, narrow, placement):
    """The same values, with one of the two in F16."""
    tensors = {each.name: each.data for each in GGUFReader(MODELS / "tiny-qwen3moe.gguf").tensors}
    values = {part: tensors[f"blk.1.ffn_{part}_exps.weight"].astype(np.float16) for part in ("gate", "up")}
    for name, in_f16 in (("same", None), ("mixed", narrow)):
        edited = {
            f"blk.1.ffn_{part}_exps.weight": matrix if part == in_f16 else matrix.astype(np.float32)
            for part, matrix in values.items()
        }
        write_gguf(tmp_path / f"{name}.gguf", "tiny-qwen3moe", tensors=edited)
        succeed("logits", tmp_path / f"{name}.gguf", *EXACT, *placement, "--tokens", "5,6,7", "--out", tmp_path / name)
    np.testing.assert_allclose(read_logits(tmp_path / "mixed"), read_logits(tmp_path / "same"), atol=1e-4)


def test_models_lists_each_as_it_can_be_passed(home):
    assert succeed("models", "--host-memory-gib", 8).stdout.startswith("No models are in")
    folder_with(home / "mine", MODEL)
    folder_with(home / "mine/owner/repo", *SHARDS, MODELS / "tiny-llama.gguf")
    printed = succeed("models", "--models-dir", "mine", "--host-memory-gib", 8).stdout
    listed = re.findall(r"^ +[\d.]+ [kM]B  (.*)\n +a context of \d+; estimated", printed, re.MULTILINE)
    assert sorted(map(with_slashes, listed)) == [
        "mine/tiny-qwen4exp.gguf",
        "owner/repo:tiny-llama",
        "owner/repo:tiny-qwen4exp-mixed",
    ]
    for model in listed:
        succeed("inspect", model, "--models-dir", "mine")
    assert "did you mean owner/repo:tiny-llama?" in failure_message("inspect", "tiny-llama", "--models-dir", "mine")


def test_inspect_shows_every_key_and_tensor_that_the_gguf_package_finds():
    model = MODELS / "tiny-granitemoe.gguf"
    reader, shown = GGUFReader(model), succeed("inspect", model, "--tensors").stdout
    assert set(re.findall(r"^  (\S+) = ", shown, re.MULTILINE)) == {key for key in reader.fields if "GGUF." not in key}
    assert f"granitemoe.block_count = {reader.fields['granitemoe.block_count'].contents()}\n" in shown
    assert 'general.architecture = "granitemoe"' in shown
    tensors = re.findall(r"^  (\S+) +(\w+) +(\[[\d, ]+\])", shown, re.MULTILINE)
    assert tensors == [(each.name, each.tensor_type.name, str(each.shape.tolist())) for each in reader.tensors]
    assert re.search(r"^  blk\.\*\.attn_q\.weight ", succeed("inspect", model).stdout, re.MULTILINE)


def perplexity(*flags, text=TEXT):
    printed = succeed("perplexity", MODEL, *EXACT, *flags, stdin=text).stdout
    value, tokens = re.fullmatch(r"perplexity ([\d.]+) over (\d+) tokens in \d+ windows?\n", printed).groups()
    return float(value), int(tokens)


@pytest.mark.parametrize("window", [512, 20])
def test_perplexity_follows_from_the_logits_of_each_window(window, tmp_path):
    ids, surprises = tokenize(TEXT), []
    for piece in (ids[start : start + window] for start in range(0, len(ids), window)):
        succeed("logits", MODEL, *EXACT, "--tokens", ",".join(map(str, piece)), "--out", tmp_path / "out")
        rows = read_logits(tmp_path / "out").astype(float)
        surprises += [np.logaddexp.reduce(row) - row[token] for row, token in zip(rows, piece[1:], strict=False)]
    expected = (pytest.approx(np.exp(np.mean(surprises)), rel=1e-4), len(surprises))
    assert perplexity("--window", window) == expected
    squeezed = ("--expert-cache", 8, "--resident-budget-gib", 0.0002, "--prefill", 7)
    assert perplexity("--window", window, *squeezed, text="\ufeff" + TEXT.replace("\n", "\r\n")) == expected


def test_perplexity_refuses_what_it_cannot_score():
    assert "too short" in failure_message("perplexity", MODEL, stdin="", status=2)
    assert "lower --window" in failure_message("perplexity", MODEL, "--max-context", 8, stdin=TEXT, status=2)
