"""Coverage-guided fuzzing of the decoder and the file readers. It needs `pip install atheris`.

    python tests/fuzz/fuzz_decoder.py -max_total_time=600

Arguments go to libFuzzer. With NUMBA_DISABLE_JIT=1 the kernels run as plain Python: that is slower, but
their branches guide the search too. A finding is written to `crash-*` or `timeout-*`: give that file as
the argument to run it again. For the decoder's speed on each format, run `python -m benchmarks.intake`.
"""

import gc
import inspect
import os
import sys
import tempfile
from pathlib import Path

import atheris


def instrument():
    """Only now, since numba cannot compile a kernel that atheris has rewritten."""
    for function in filter(inspect.isfunction, gc.get_objects()):
        if Path(function.__code__.co_filename).parent.parts[-2:] in (
            ("consumers", "decode"),
            ("consumers", "files"),
        ):
            atheris.instrument_func(function)


def fuzz(folder):
    # Kernels check every index here, so they are cached apart from those that do not.
    os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(folder)}
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from support.fuzzing import WORDS, check, seeds

    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_bytes(seed)
        check(seed, folder)
    instrument()
    words = folder / "words"
    words.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in WORDS))
    given = sys.argv[1:]
    inputs = [] if any(not argument.startswith("-") for argument in given) else [str(corpus)]
    options = [f"-dict={words}", "-max_len=2048", "-timeout=20", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *options, *given, *inputs], lambda data: check(data, folder))
    atheris.Fuzz()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        fuzz(Path(name))
