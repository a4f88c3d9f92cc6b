"""The tarball and the .deb that CPack makes of this build work away from it."""

import subprocess

import numpy as np
import pytest
from harness import BUILD, fixture_case, not_under_wine, read_logits

pytestmark = not_under_wine("Linux's packages")


def output(*arguments, **options):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["TGZ", "DEB"])
def prefix(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    output("cpack", "-G", request.param, "-B", folder / "made", cwd=BUILD)
    if request.param == "DEB":
        output("dpkg-deb", "--extract", *folder.glob("made/*.deb"), folder / "root")
        return folder / "root/usr"
    unpacked = folder / "a folder"
    unpacked.mkdir()
    output("tar", "--extract", "--strip-components=1", "--file", *folder.glob("made/*.tar.gz"), "--directory", unpacked)
    return unpacked


def test_the_program_runs_a_model_on_its_own_plugins(prefix, tmp_path):
    plugins = sorted(prefix.glob("lib/strata/*.so"))
    assert [path.name for path in plugins] == sorted(path.name for path in BUILD.glob("lib/strata/*.so"))
    for binary in [prefix / "bin/strata", *plugins]:
        assert str(BUILD) not in output("readelf", "--dynamic", binary)

    model, ids, expected = fixture_case("tiny-qwen4exp")
    flags = ["--backend", "cpu", "--pool-workers", 1, "--precision", "f32"]
    output(prefix / "bin/strata", "logits", model, "--tokens", ids, "--out", "out.f32", *flags, cwd=tmp_path)
    assert np.abs(read_logits(tmp_path / "out.f32") - expected).max() <= 2e-4


def test_completions_and_the_service_are_where_shells_and_systemd_look(prefix):
    for shell, path in {
        "bash": "bash-completion/completions/strata",
        "fish": "fish/vendor_completions.d/strata.fish",
        "zsh": "zsh/vendor-completions/_strata",
    }.items():
        assert (prefix / "share" / path).read_text() == output(prefix / "bin/strata", "completion", shell)
    assert "ExecStart=strata serve" in (prefix / "lib/systemd/user/strata.service").read_text()


def test_the_shipped_sources_configure_alone_and_name_a_missing_toolkit(prefix, tmp_path):
    output("cmake", "-S", prefix / "share/strata/source", "-B", tmp_path / "build", "-DSTRATA_RUNTIME=OFF")
    command = [prefix / "bin/strata-build-plugin", "hip", tmp_path / "plugins", f"-DSTRATA_ROCM={tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert "For AMD cards, install ROCm" in " ".join(done.stderr.split())
