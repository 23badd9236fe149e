import json

import pytest

from playstyle.storage.database import Database


@pytest.mark.parametrize("words", ["--config {} --json list", "list --config {} --json"])
def test_options_count_on_either_side_of_the_subcommand_and_beat_variables(
    words, invoke, tmp_path, monkeypatch
):
    Database(tmp_path / "chosen")
    for name in ("chosen", "other"):
        (tmp_path / f"{name}.toml").write_text(f"data = '{tmp_path / name}'")
    monkeypatch.setenv("PLAYSTYLE_CONFIG", str(tmp_path / "other.toml"))
    assert "other holds no Playstyle data" in invoke("models", "list").stderr

    result = invoke("models", *(word.format(tmp_path / "chosen.toml") for word in words.split()))
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["serving"] == 0
